import os

import pytest
from hypothesis import HealthCheck, settings

from lineal.kernels import compiling
from lineal.sources.files import blocks
from servers import serving

# An S3 client that is given no credentials asks a cloud's metadata address for them.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy")

settings.register_profile(
    "lineal",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("lineal")
compiling.MODE = "compiled"  # Unless a test chooses otherwise, so that none depends on those before it.


@pytest.fixture(params=["interpreted", "compiled"])
def either_mode(request, monkeypatch):
    """Run a test with kernels in the interpreter, and again compiled."""
    monkeypatch.setattr(compiling, "MODE", request.param)


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make a few hundred bytes behave as a large file does."""
    monkeypatch.setattr(blocks, "HEAD_BYTES", 64)
    monkeypatch.setattr(blocks, "HEAD_LINES", 8)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 100)


@pytest.fixture(scope="session")
def _server():
    with serving() as server:
        yield server


@pytest.fixture
def server(_server):
    """A web and S3 server on loopback, with no files."""
    _server.reset()
    return _server
