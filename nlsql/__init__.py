"""Freeze, score and explain text-to-SQL runs.

`__init__.pyi` lists the public names. Each is imported on first use, so that a command pays only
for what it needs.

This package ships with a pytest plugin, but holds no tests: PYTEST_DONT_REWRITE.
"""

import lazy_loader

from nlsql._core import VERSION as __version__  # noqa: N811

__getattr__, _, _lazy_names = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["__version__", *_lazy_names]


def __dir__() -> list[str]:
    return __all__
