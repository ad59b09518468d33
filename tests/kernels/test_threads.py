"""The map over threads, and the limits on them."""

import os

import pytest

from lineal.kernels.threads import CORES, map_in_order
from support import run_python

FIT = """
import threading, numpy as np, lineal, threadpoolctl
x = np.random.default_rng(0).normal(size=(400_000, 6))
with threadpoolctl.threadpool_limits({limit}):
    lineal.fit(x[:, 1:], x[:, 0])
print(threading.active_count() > 1)
"""


@pytest.mark.skipif(CORES < 2, reason="there is one core")
@pytest.mark.parametrize(
    ("limit", "env", "threaded"), [(None, {}, True), (1, {}, False), (None, {"OMP_NUM_THREADS": "1"}, False)]
)
def test_a_limit_on_threads_is_obeyed(limit, env, threaded):
    free = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    assert run_python(FIT.format(limit=limit), env=free | env) == f"{threaded}\n"


def test_results_and_errors_come_in_the_order_of_the_items():
    def items():
        yield from range(20)
        raise OSError("later")

    results = []
    with pytest.raises(ZeroDivisionError):
        results.extend(map_in_order(lambda k: k + 0 // (19 - k), items()))
    assert results == list(range(19))
