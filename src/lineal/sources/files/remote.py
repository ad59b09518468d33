"""Files in object storage and on web servers, through fsspec."""

from __future__ import annotations

import fnmatch
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote as percent_encode
from urllib.parse import unquote

from lineal.errors import DataError, LinealError, MissingExtraError, import_extra, printable, quote
from lineal.sources.files.origin import PIECE_BYTES
from lineal.sources.files.urls import credentials, is_http, public, redacted

T = TypeVar("T")

_EXTRAS = {
    **dict.fromkeys(("s3", "s3a"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("az", "abfs", "abfss"), "azure"),
    **dict.fromkeys(("http", "https"), "http"),
}
_TAGS = ("ETag", "etag", "generation")
_TIMES = ("LastModified", "last_modified", "updated", "mtime", "created")
_WAIT_SECONDS = 60


class Store:
    """The file system that a URL is in. Every request goes through `ask`, which lets no credential out."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self._secrets, self._url = credentials(url, options), public(url)
        self.scheme = url.partition(":")[0].lower()
        if _EXTRAS.get(self.scheme) in ("s3", "gcs") and not url.startswith(self._url):
            raise DataError(f"Give the credentials for {quote(self._url)} in `storage_options`, and not in the URL.")
        self.system = self.ask(self._url, partial(self._connect, _file_system(self.scheme), url, options))

    def _connect(self, kind: Any, url: str, options: Mapping[str, Any]) -> Any:
        return kind(**{**kind._get_kwargs_from_urls(url), **options})

    def ask(self, name: str, request: Callable[[], T]) -> T:
        """The answer, or an error that is raised outside the handler, so that it has no link to the library's."""
        try:
            return request()
        except (LinealError, MemoryError):
            raise
        except Exception as error:  # Each client has exceptions of its own.
            cause = self._explain(error)
        raise DataError(f"Cannot read `{printable(public(name))}`: {cause}.")

    def _explain(self, error: Exception) -> str:
        status, kind = getattr(error, "status", None), type(error).__name__
        if isinstance(error, FileNotFoundError):
            return "there is no such file"
        if _is_refusal(error):
            return (
                "access was refused. Check the credentials, in the environment or in `storage_options` (command: "
                "--storage-option), and that a signed URL has not expired"
                + ". A public bucket needs `anon=true`"
                * (self.scheme in ("s3", "az"))
            )
        if isinstance(status, int):
            return f"the server answered with status {status}"
        if re.search("Payload|Incomplete|Disconnect|Reset|Closed|ResponseStream", kind):
            return "the connection dropped before the end of the file. Run again"
        detail = printable(redacted(str(error), self._secrets).strip().partition("\n")[0][:200].rstrip("."))
        return f"{kind}{f' ({detail})' * bool(detail)}. Check the address, the network and `storage_options`"

    def find(self, url: str, is_litter: Callable[[str], bool]) -> list[list[RemoteFile]]:
        """A list of one for each file that the URL names or matches, and a list of its files for each folder."""
        path = self.system._strip_protocol(url)
        self.system.invalidate_cache()
        parts = path.split("/")
        fixed = next((k for k, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts))
        if fixed == len(parts) or self.ask(url, lambda: "*" not in path and self.system.exists(path)):
            found = [self.ask(url, partial(self.system.info, path)) | {"name": path}]
        else:
            found = list(self._matches("/".join(parts[:fixed]), parts[fixed:], is_litter))
        return self._expanded(found, is_litter)

    def _expanded(self, found: Sequence[Mapping[str, Any]], is_litter: Callable[[str], bool]) -> list[list[RemoteFile]]:
        def below(entry: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
            if entry["type"] != "directory":
                yield entry
            else:
                yield from (one for child in self._children(entry["name"], is_litter) for one in below(child))

        return [[RemoteFile(self, one["name"], one) for one in below(entry)] for entry in found]

    def _children(self, folder: str, is_litter: Callable[[str], bool]) -> list[Mapping[str, Any]]:
        """fsspec's own `find` and `glob` pass over a folder that cannot be listed, which would lose its rows."""
        entries, own = self.ask(self.url(folder), partial(self.system.ls, folder, detail=True)), folder.strip("/")
        inside = (entry for entry in entries if entry["name"].strip("/").rpartition("/")[0] == own)
        return [entry for entry in inside if not is_litter(entry["name"].rstrip("/"))]

    def _matches(
        self, folder: str, pattern: list[str], is_litter: Callable[[str], bool]
    ) -> Iterator[Mapping[str, Any]]:
        first, *rest = pattern
        if first == "**" and rest:
            yield from self._matches(folder, rest, is_litter)
        for entry in self._children(folder, is_litter):
            if fnmatch.fnmatchcase(self.url(entry["name"]).rstrip("/").rpartition("/")[2], first):
                if not rest:
                    yield entry
                elif entry["type"] == "directory":
                    yield from self._matches(entry["name"], pattern if first == "**" else rest, is_litter)

    def url(self, path: str) -> str:
        """What a path of the file system is called, without credentials."""
        return public(f"{self.scheme}://{path}")

    def describe(self, path: str, listed: Mapping[str, Any] | None = None) -> tuple[int | None, str]:
        """A file's size, if parts of it can be asked for, and what tells its versions apart."""
        if not (listed and any(map(listed.get, _TAGS))):  # Listings give times in another form.
            self.system.invalidate_cache()
            listed = self.system.info(path)
        assert listed is not None
        return listed["size"], str(next(filter(None, map(listed.get, _TAGS + _TIMES)), "")).strip('"')


class WebServer(Store):
    """A server that may or may not give lengths, ranges and tags. Its folders are pages of links."""

    def _connect(self, kind: Any, url: str, options: Mapping[str, Any]) -> Any:
        from aiohttp import ClientTimeout

        patient = ClientTimeout(None, sock_connect=_WAIT_SECONDS, sock_read=_WAIT_SECONDS)  # A download may take hours.
        headers = {**options.get("headers", {}), "Accept-Encoding": "identity"}
        client = {"timeout": patient, **options.get("client_kwargs", {})}
        return kind(**{"encoded": "?" in url, **options, "headers": headers, "client_kwargs": client})

    def find(self, url: str, is_litter: Callable[[str], bool]) -> list[list[RemoteFile]]:
        if "?" in url:  # A signature holds for the query exactly as it is written.
            return [[RemoteFile(self, percent_encode(url, safe="%/:=&?~#+!$,;'@()*[]"))]]
        if "*" in public(url):
            parts = url.split("/")
            fixed = next(k for k, part in enumerate(parts) if k > 2 and "*" in part)
            return self._expanded(
                list(self._matches("/".join(parts[:fixed]) + "/", parts[fixed:], is_litter)), is_litter
            )
        linked = url.endswith("/") and self._expanded([{"name": url, "type": "directory"}], is_litter)
        return linked if linked and linked[0] else [[RemoteFile(self, url)]]

    def _children(self, folder: str, is_litter: Callable[[str], bool]) -> list[Mapping[str, Any]]:
        return [entry for entry in super()._children(folder, is_litter) if not re.search("[?#]", entry["name"])]

    def url(self, path: str) -> str:
        return unquote(public(path))

    def describe(self, path: str, listed: Mapping[str, Any] | None = None) -> tuple[int | None, str]:
        """Asks for the first byte: a signed URL refuses HEAD, and only trying shows whether ranges are served."""
        try:
            with self._get(path, Range="bytes=0-0") as stream:
                headers = stream.r.headers
        except Exception as error:
            if getattr(error, "status", None) != 416:
                raise
            return None, ""  # An empty file has no first byte.
        total = re.fullmatch(r"bytes 0-0/(\d+)", headers.get("Content-Range", ""))
        is_stored = headers.get("Content-Encoding", "identity") == "identity"
        return int(total[1]) if total and is_stored else None, headers.get("ETag") or headers.get("Last-Modified", "")

    def download(self, path: str, *, shows_its_end: bool) -> Iterator[bytes]:
        """The whole file from one request. A format that `shows_its_end` needs no word from the server on that."""
        with self.ask(path, partial(self._get, path)) as stream:
            headers, piece = stream.r.headers, self._next_piece(path, stream)
            is_framed = "Content-Length" in headers or "chunked" in headers.get("Transfer-Encoding", "").lower()
            if not (is_framed or shows_its_end or piece.startswith((b"\x1f\x8b", b"PK\x03\x04"))):
                raise DataError(
                    f"The server of `{printable(self.url(path))}` does not say where the file ends, so a dropped "
                    "connection would pass for its end. Download it, check that it is whole, and name the copy."
                )
            while piece:
                yield piece
                piece = self._next_piece(path, stream)

    def _next_piece(self, path: str, stream: Any) -> bytes:
        piece = bytearray()
        while len(piece) < PIECE_BYTES and (part := self.ask(path, partial(stream.read, PIECE_BYTES))):
            piece += part
        return bytes(piece)

    def _get(self, path: str, **headers: str) -> Any:
        """A response as a stream. Any `size` spares a request for it."""
        return self.system.open(path, block_size=0, size=1, headers=self.system.kwargs["headers"] | headers)


class RemoteFile:
    """One version of a file, of which ranges are fetched."""

    def __init__(self, store: Store, path: str, listed: Mapping[str, Any] | None = None) -> None:
        self.store, self.path, self.url, self._listed = store, path, store.url(path), listed
        self.size, self._version, self._is_checked = 0, "", True
        self._checksums: dict[tuple[int, int], int] = {}

    def look_up(self) -> bool:
        """Note the file's size and version. False if it can be had only whole."""
        size, self._version = self.store.ask(self.url, partial(self.store.describe, self.path, self._listed))
        self.size, self._listed = size or 0, None
        return size is not None

    def beside(self, name: str) -> RemoteFile | None:
        """The file of this name in the same folder, if there is one. A bucket that cannot be listed refuses a guess."""
        path = f"{self.path.rpartition('/')[0]}/{percent_encode(name) if is_http(self.path) else name}"

        def exists() -> bool:
            try:
                return bool(self.store.describe(path))
            except Exception as error:
                if isinstance(error, FileNotFoundError) or _is_refusal(error):
                    return False
                raise

        return RemoteFile(self.store, path) if "?" not in self.path and self.store.ask(self.url, exists) else None

    def read(self, position: int, size: int) -> bytes:
        """So many bytes, or all that are left. Checksums show a change that the server has no tag for."""
        stop, self._is_checked = min(position + size, self.size), False
        if stop <= position:
            return b""
        fetch = partial(self.store.system.cat_file, self.path, start=position, end=stop)
        data: bytes = self.store.ask(self.url, fetch)
        if len(data) != stop - position:
            raise DataError(
                f"Cannot read `{printable(self.url)}`: {len(data):,} bytes came in place of {stop - position:,}, as "
                "when a connection drops. Run again."
            )
        if self._checksums.setdefault((position, stop), checksum := zlib.crc32(data)) != checksum:
            self._version = "changed"
        return data

    def is_unchanged(self) -> bool:
        """Whether all that was fetched is of the version that was found."""
        if not self._is_checked:
            now = self.store.ask(self.url, partial(self.store.describe, self.path))
            self._is_checked = now == (self.size, self._version)
        return self._is_checked


def find_remote(url: str, options: Mapping[str, Any], is_litter: Callable[[str], bool]) -> list[list[RemoteFile]]:
    """As `Store.find`."""
    return (WebServer if is_http(url) else Store)(url, options).find(url, is_litter)


def _is_refusal(error: Exception) -> bool:
    by_name = re.search("Credential|Authentic", type(error).__name__) is not None
    return by_name or isinstance(error, PermissionError) or getattr(error, "status", None) in (401, 403)


def _file_system(scheme: str) -> Any:
    fsspec = import_extra("fsspec", extra := _EXTRAS.get(scheme, "http"))
    try:
        return fsspec.get_filesystem_class(scheme)
    except ValueError:
        raise DataError(f"{quote(scheme + '://')} is no known kind of URL. Use s3, gs, az or https.") from None
    except ImportError as error:
        if scheme in _EXTRAS:
            import_extra({"s3": "s3fs", "gcs": "gcsfs", "azure": "adlfs", "http": "aiohttp"}[extra], extra)
        raise MissingExtraError(f"{quote(scheme + '://')} needs another package: {error}.") from error
