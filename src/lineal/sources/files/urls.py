"""URLs, and keeping the credentials that they and their options hold out of messages."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

_SCHEME = r"[A-Za-z][A-Za-z0-9+]{1,20}:/"
_USER = rf"({_SCHEME}/?)((?:[^/?#@\[\n]*:(?!\d+(?:[/?#\s]|$))[^@\n]*@|[^/?#@\n]*@)(?:[^/?#@\n]*@)*)"
"""A password may have a slash in it, which a port is followed by."""
_QUERY = rf"((?i:https?):/[^?#\n]*[?#]|{_SCHEME}.*?\?(?=[\w-]+=[^/]*(?:&|$)))(.+)"
_PUBLIC = "(?i)endpoint|region|account_name|project|profile"
_SIGNED = r"(?i)((?:authorization|signature|credential|security-token)['\"]?\s*[:=]\s*)(b?'[^']*'|.+)"
_SHORTEST_SECRET = 4


def is_url(path: str) -> bool:
    """Whether the path names a file that is kept elsewhere."""
    return "://" in path and re.match(_SCHEME + "/", path) is not None and not os.path.exists(path)


def is_http(url: str) -> bool:
    """Whether a web server has the file."""
    return url.lower().startswith(("http://", "https://"))


def public(text: str) -> str:
    """The text with the user part and the query left out of any URL in it.

    >>> public("https://ann:se/cret@example.com:8080/a.csv?sig=secret"), public("s3://sales/year=202?/a?.csv")
    ('https://example.com:8080/a.csv', 's3://sales/year=202?/a?.csv')
    """
    return re.sub(_QUERY, lambda found: found[1][:-1], re.sub(_USER, r"\1", text)) if ":/" in text else text


def credentials(url: str, options: Mapping[str, Any]) -> frozenset[str]:
    """Every part of a URL and of its options that may be secret."""
    found = set(_texts(options))
    for text in {url, *found}:
        found.update(part for user in re.finditer(_USER, text) for part in user[2][:-1].split(":", 1))
        for query in re.finditer(_QUERY, text):
            found.update(pair.split("=", 1)[-1] for pair in query[2].split("&"))
    found.update([*map(unquote, found), *(text.rpartition(" ")[2] for text in found)])  # As in `Bearer TOKEN`.
    return frozenset(text for text in found if len(text) >= _SHORTEST_SECRET)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from (text for key, one in value.items() if not re.search(_PUBLIC, str(key)) for text in _texts(one))
    elif isinstance(value, list | tuple):
        yield from (text for one in value for text in _texts(one))


def redacted(text: str, secrets: frozenset[str]) -> str:
    """What a library says, without these secrets, those of URLs, or a request's signature."""
    text = re.sub(_SIGNED, r"\1***", public(text))
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
