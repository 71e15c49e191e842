"""The Rust core. No other module imports the extension, whose types are in `_compare.pyi`."""

from nlsql._compare import *  # noqa: F403
