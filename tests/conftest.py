import pytest
from hypothesis import HealthCheck, settings

from lineal.moments import jit

settings.register_profile(
    "lineal",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("lineal")


@pytest.fixture(params=["interpreted", "compiled"])
def either_mode(request, monkeypatch):
    """Run a test with kernels in the interpreter, and again compiled."""
    monkeypatch.setattr(jit, "PATIENCE", float("inf") if request.param == "interpreted" else -1.0)
