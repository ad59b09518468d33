import polars as pl
import pytest

from lineal.data.files import ReadOptions, blocks, open_files


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read():
    """The rows of the named columns, asked for as a fit would: text as labels, the rest as values."""

    def read(source, names, *, labels=(), rows=None, **options):
        table = open_files(source, ReadOptions(**options), list(names))
        request = {n: "label" if n in labels or table.kind(n) == "text" else "value" for n in names}
        frames = [chunk.frame for chunk in table.chunks(request, rows)]
        return pl.concat(frames).rows() if frames else []

    return read


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make a few hundred bytes behave as a large file does."""
    monkeypatch.setattr(blocks, "HEAD_BYTES", 64)
    monkeypatch.setattr(blocks, "HEAD_LINES", 8)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100)
