"""The model file: versioned JSON that holds a model's dataclass fields, with a checksum.

Changing a field of any class that a model holds changes the format. It then needs a new `VERSION`, and a
migration from the old one; the stored files in the tests enforce that.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

import msgspec
import numpy as np

from lineal.data.files.atomic import replacing
from lineal.errors import ModelFileError, printable, quote

FORMAT = "lineal-model"
VERSION = 1


class _Saved(Protocol):
    @property
    def kind(self) -> str: ...

    def check(self) -> None: ...

    def summary(self) -> object: ...


M = TypeVar("M", bound=_Saved)


def save(model: _Saved, path: str | os.PathLike[str]) -> None:
    """Write a model atomically."""
    content = {"format": FORMAT, "version": VERSION, "kind": model.kind}
    content["model"] = msgspec.to_builtins(model, enc_hook=_encode_array)
    text = json.dumps({**content, "sha256": _checksum(content)}, allow_nan=False)
    with replacing(path) as file:
        file.write(text.encode() + b"\n")


def load(path: str | os.PathLike[str], class_of: Callable[[str], type[M]]) -> M:
    """Read a model, of the class that its kind stands for."""
    if not isinstance(path, str | os.PathLike):
        raise ModelFileError(f"{quote(path)} is not a file name.")
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise ModelFileError(f"{quote(path)} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ModelFileError(f"{quote(path)} is damaged, or is not a lineal model: it is not valid JSON.") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ModelFileError(f"{quote(path)} is not a lineal model. Write one with `save` or `--save`.")
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise ModelFileError(
            f"{quote(path)} has format version {quote(version)}, from a newer lineal; this one reads up to {VERSION}. "
            "Upgrade lineal."
        )
    try:
        if content.pop("sha256", None) != _checksum(content):
            raise ValueError("its content does not match its checksum")
        model = msgspec.convert(content["model"], class_of(content["kind"]), dec_hook=_decode_array)
        model.check()
        with np.errstate(all="ignore"):
            model.summary()
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ModelFileError(
            f"{quote(path)} is damaged: {printable(error)}. Restore it, or fit the model again."
        ) from error
    return model


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _encode_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return {"shape": value.shape, "float64": base64.b64encode(value.astype("<f8").tobytes()).decode()}


def _decode_array(_type: Any, stored: Any) -> Any:
    values = np.frombuffer(base64.b64decode(stored["float64"], validate=True), "<f8")
    return values.reshape(stored["shape"]).astype(np.float64)
