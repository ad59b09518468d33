"""When kernels are compiled, and what happens to their cache."""

import os
import shutil
import sys

import pytest

from lineal.kernels import compiling
from support import ROOT, run_python


def fresh(cache, **more):
    """The environment of a new installation."""
    others = {name: value for name, value in os.environ.items() if name != "LINEAL_KERNELS"}
    return others | {"NUMBA_CACHE_DIR": str(cache)} | more


def test_repeated_small_fits_after_installing_compile_nothing(tmp_path):
    code = """
import sys, lineal
for k in range(30):
    lineal.fit("y ~ x", {"y": [1, 2, 4, 3, 7 + k], "x": [1, 2, 3, 4, 5]}, cov="HC1").summary()
print("numba" in sys.modules)
"""
    assert run_python(code, env=fresh(tmp_path)) == "False\n"


@pytest.mark.parametrize(("cached", "calls"), [(False, 20), (True, 5)])
def test_a_kernel_is_compiled_once_it_has_cost_as_much_as_the_wait(monkeypatch, cached, calls):
    clock = [0.0]

    def tenth_of_a_second():
        clock[0] += 0.1001

    monkeypatch.setattr(compiling, "MODE", None)
    monkeypatch.setattr(compiling, "_started", False)
    monkeypatch.setattr(compiling.time, "thread_time", lambda: clock[0])
    kernel = compiling.Kernel(tenth_of_a_second)
    kernel._is_cached = cached
    for _ in range(calls - 1):
        function = kernel.sized(100)
        assert function != kernel._run_compiled
        function()
    assert kernel.sized(100) == kernel._run_compiled


def test_an_upgrade_of_a_helper_in_another_file_replaces_cached_kernels(tmp_path):
    package = shutil.copytree(ROOT / "src" / "lineal", tmp_path / "lineal", ignore=lambda *_: ["__pycache__"])
    env = fresh(tmp_path / "cache", LINEAL_KERNELS="compiled", PYTHONPATH=str(tmp_path), PYTHONDONTWRITEBYTECODE="1")
    (package / "kernels" / "probe.py").write_text(
        "from lineal.kernels import Kernel\nfrom lineal.kernels.helper import value\n"
        "@Kernel\ndef probe():\n    return value()\n"
    )
    for value in (1, 2):
        helper = f"from lineal.kernels import jitable\n@jitable\ndef value():\n    return {value}\n"
        (package / "kernels" / "helper.py").write_text(helper)
        assert run_python("from lineal.kernels.probe import *; print(probe.sized(1)())", env=env) == f"{value}\n"
    assert len(list((tmp_path / "cache").rglob("probe.*.nbc"))) == 2


MOVE = """
import numpy as np
from lineal.moments.origin import add_moved_kernel
gram = np.zeros((2, 2, 2))
add_moved_kernel.sized(1)(gram, np.zeros(1), np.array([[[2.0, 0.0], [0.0, 8.0]], np.zeros((2, 2))]), np.array([3.0]))
print(gram[0].tolist())
"""
MOVED = "[[2.0, 6.0], [6.0, 26.0]]\n"


def test_a_damaged_cache_is_rebuilt(tmp_path):
    env = fresh(tmp_path, LINEAL_KERNELS="compiled")
    assert run_python(MOVE, env=env) == MOVED
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    assert run_python(MOVE, env=env) == MOVED
    assert not index.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="there is no limit on the size of a file")
def test_kernels_compile_on_a_full_disk(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    assert run_python(full + MOVE, env=fresh(tmp_path, LINEAL_KERNELS="compiled", PYTHONDONTWRITEBYTECODE="1")) == MOVED
