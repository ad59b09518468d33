"""The model file itself: one JSON object with a version and a checksum."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lineal.errors import ModelFileError, printable, quote
from lineal.output.saving import check_targets, replacing
from lineal.sources.files.urls import public
from lineal.storage.migrations import migrate
from lineal.storage.schema import KINDS, VERSION, ModelEntry

FORMAT = "lineal-model"

M = TypeVar("M")


def save(kind: str, model: ModelEntry, path: str | os.PathLike[str]) -> None:
    """Write a model atomically, over nothing but another model."""
    content = {"format": FORMAT, "version": VERSION, "kind": kind, "model": msgspec.to_builtins(model)}
    pieces = _dumped({**content, "sha256": checksum(content)}, allow_nan=False)
    check_targets({"model": path})
    with replacing(path) as file:
        file.writelines([*pieces, b"\n"])


def read(path: str | os.PathLike[str], build: Callable[[str, Any], M]) -> M:
    """What `build` makes of a file's kind and its entry. It raises `ValueError` for parts that do not fit together."""
    if not isinstance(path, str | os.PathLike):
        raise ModelFileError(f"{quote(path)} is not a file name.")
    if (shown := public(str(path))) != str(path):
        raise ModelFileError(f"{quote(shown)} is a URL, and only data can be read from one. Name a local file.")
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
        if content.pop("sha256", None) != checksum(content):
            raise ValueError("its content does not match its checksum")
        kind = content["kind"]
        return build(kind, msgspec.convert(migrate(content["version"], kind, content["model"]), KINDS[kind]))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ModelFileError(
            f"{quote(path)} is damaged: {printable(error)}. Restore it, or fit the model again."
        ) from error


def checksum(content: Mapping[str, Any]) -> str:
    """That of the other keys."""
    digest = hashlib.sha256()
    for piece in _dumped(content, sort_keys=True):
        digest.update(piece)
    return digest.hexdigest()


def _dumped(content: Mapping[str, Any], **options: Any) -> list[bytes]:
    """What `json.dumps` writes, in pieces. The arrays' Base64 is nearly all of it, and needs no search for escapes."""
    mark, arrays = os.urandom(16).hex(), list[str]()

    def marked(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if isinstance(text := node.get("float64"), str):
            arrays.append(text)
            return node | {"float64": f"{mark}{len(arrays) - 1}{mark}"}
        return {key: marked(value) for key, value in node.items()}

    pieces = json.dumps(marked(content), **options).split(mark)
    return [(arrays[int(piece)] if k % 2 else piece).encode() for k, piece in enumerate(pieces)]
