"""Texts as vectors, from a model on this machine or a hosted one."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from nlsql.engines.cache import Cache, cache_key
from nlsql.engines.pool import cores
from nlsql.errors import InputError, needing_extra
from nlsql.files.disk import sha256
from nlsql.pipeline.models.calls import Embedding
from nlsql.pipeline.models.client import Client
from nlsql.pipeline.models.model import Model
from nlsql.wording import as_unicode

with needing_extra("pipeline", "retrieval"):
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from fastembed import TextEmbedding

Vectors = NDArray[np.float32]
"""A row for each text."""

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"

_MODEL_FILES = ("onnx/model.onnx", "model.onnx")
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
_BATCH = 96
_SLICE = 8
_LOADING = threading.Lock()


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """What a snapshot records: it holds no path and no address."""

    @property
    def identity(self) -> str:
        """Differs whenever the vectors may. It is only ever stored as a part of a digest."""

    def embed(self, texts: Sequence[str]) -> Iterable[ArrayLike]: ...


def embedder(name: str | None = None, hosted: Callable[[str], Embedder] | None = None) -> Embedder:
    """The default model, the one in the folder `name`, or else what `hosted` makes of the name.

    Nothing is downloaded or loaded before it is needed.
    """
    if name is None or name == DEFAULT_EMBEDDER:
        return LocalEmbedder()
    if Path(name).is_dir():
        return LocalEmbedder(Path(name))
    if hosted is None or Path(name).is_absolute() or name.startswith((".", "~")):
        raise InputError("missing_file", "no such folder", file=name, option="embedder")
    return hosted(name)


class HostedEmbedder:
    """Each text costs money, so none is sent twice, even with no cache."""

    def __init__(self, client: Client, model: Model) -> None:
        self.name = model.id
        self.identity = model.identity
        self._client = client
        self._model = model
        self._known: dict[str, Vectors] = {}

    def planned(self, texts: Iterable[str]) -> list[Embedding]:
        """The requests that these texts would take."""
        return self._client.embeddings(self._model, texts)

    def embed(self, texts: Sequence[str]) -> list[Vectors]:
        new = [text for text in texts if text not in self._known]
        for text, vector in zip(new, self._client.embed(self._model, new), strict=True):
            self._known[text] = np.array(vector, dtype=np.float32)
        return [self._known[text] for text in texts]


class LocalEmbedder:
    """A sentence model in ONNX form, whose tokens' vectors are averaged."""

    def __init__(self, folder: Path | None = None) -> None:
        self.name = folder.resolve().name if folder else DEFAULT_EMBEDDER
        self._chosen = folder

    @cached_property
    def identity(self) -> str:
        folder, model_file = self._files
        return sha256(*(folder / name for name in (model_file, *_TOKENIZER_FILES)))

    @cached_property
    def _files(self) -> tuple[Path, str]:
        folder = self._chosen or _default_folder()
        model_file = next((f for f in _MODEL_FILES if (folder / f).is_file()), _MODEL_FILES[0])
        if lacking := [f for f in (model_file, *_TOKENIZER_FILES) if not (folder / f).is_file()]:
            cause = f"is not an embedding model in ONNX form: it lacks {', '.join(lacking)}"
            raise InputError("missing_file", cause, file=folder, option="embedder")
        return folder.resolve(), model_file

    def embed(self, texts: Sequence[str]) -> Vectors:
        with _LOADING:
            model = _load(*self._files, self.identity)
        # Each thread takes a slice. The runtime's own threads spin while they wait for each other,
        # which on a busy machine is several times slower.
        slices = [list(texts[at : at + _SLICE]) for at in range(0, len(texts), _SLICE)]
        with ThreadPoolExecutor(cores()) as threads:
            done = threads.map(lambda part: list(model.embed(part)), slices)
            return np.array([vector for part in done for vector in part], dtype=np.float32)


def _default_folder() -> Path:
    """The model's place in the hub's own cache. Only a file that is not there is asked for."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with needing_extra("pipeline", "the local embedder"):
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for name in (_MODEL_FILES[0], *_TOKENIZER_FILES):
        path = try_to_load_from_cache(DEFAULT_EMBEDDER, name)
        if not isinstance(path, str):
            try:
                path = hf_hub_download(DEFAULT_EMBEDDER, name)
            except Exception as error:  # The hub passes on whatever its HTTP client raises.
                cause = (
                    f"the embedder {DEFAULT_EMBEDDER} cannot be downloaded "
                    f"({type(error).__name__}); try again, or give --embedder a folder that has it"
                )
                raise InputError("download_failed", cause, option="embedder") from error
    return Path(str(path)).parent


@cache
def _load(folder: Path, model_file: str, identity: str) -> "TextEmbedding":
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needing_extra("pipeline", "the local embedder"):
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

    # fastembed loads only what is registered. With a folder, it uses neither source nor size.
    name = f"nlsql/{identity}/{model_file}"
    if all(known["model"] != name for known in TextEmbedding.list_supported_models()):
        source = ModelSource(hf=name)
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, source, 0, model_file)
    try:
        return TextEmbedding(
            name, cache_dir=str(folder), threads=1, specific_model_path=str(folder)
        )
    except Exception as error:  # Neither the runtime nor the tokenizer has a base class for these.
        cause = f"cannot be loaded as an embedding model ({error}); download it again"
        raise InputError("unreadable_file", cause, file=folder, option="embedder") from error


def vectors(model: Embedder, texts: Sequence[str], directory: Path | None = None) -> Vectors:
    """Of length 1, so that a product is a cosine. There must be at least one text.

    Each is kept in `directory` as it is made, so that no text is embedded twice, even after a kill.
    """
    keys = [cache_key(["vector", model.identity, text]) for text in texts]
    with Cache(directory and directory / "vectors") as store:
        known = dict(store.get(keys))
        unknown = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
        # A batch is padded to its longest text.
        waiting = sorted(unknown, key=lambda key: len(unknown[key]))
        for start in range(0, len(waiting), _BATCH):
            batch = waiting[start : start + _BATCH]
            sound = [as_unicode(unknown[key]) for key in batch]
            for key, vector in zip(batch, model.embed(sound), strict=True):
                row = np.asarray(vector, dtype=np.float32)
                known[key] = (row / (np.linalg.norm(row) or np.float32(1))).tobytes()
                store.put(key, known[key])
            store.save_now_and_then()
    refuse_unequal_sizes(model, *map(len, known.values()))
    return np.stack([np.frombuffer(known[key], dtype=np.float32) for key in keys])


def refuse_unequal_sizes(model: Embedder, *sizes: int) -> None:
    if len(set(sizes)) > 1:
        cause = (
            f"the embedder {model.name} gave vectors of different sizes; "
            "if another model now has its name, delete the cache or give --no-cache"
        )
        raise InputError("embedder_changed", cause, option="embedder")
