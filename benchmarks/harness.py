"""Time lineal and its peers on the same data, and check that their answers agree."""

import contextlib
import importlib.util
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lineal.kernels import compiling

JOBS = []
compiling.MODE = "compiled"  # The warm state, which a process reaches once it has done enough work.


@dataclass
class Race:
    """Runners that each return an answer. A peer named `label (package)` is skipped where that is not installed."""

    lineal: Callable
    peers: dict[str, Callable]
    rtol: float = 1e-6
    agree: Callable | None = None
    """Compares lineal's answer with a peer's, where closeness within `rtol` is not the test."""
    note: Callable[[], str] = field(default=str)


class SelfTimed(NamedTuple):
    """What a runner in another process returns: its own best time, and its answer."""

    seconds: float
    answer: object


def job(name, target=2.0, **arguments):
    """Register a function that makes its data and returns a `Race`. `target` is the ratio to the fastest peer."""

    def register(prepare):
        JOBS.append((name, target, lambda: prepare(**arguments)))
        return prepare

    return register


def best_time(run, seconds=1.5):
    """The best of at least three warm runs, or of two where they are slow, and the answer."""
    times, answer = [], None
    time.sleep(0.2)  # The last runner's threads spin for a while before they sleep.
    while len(times) < 2 or (len(times) < 4 and sum(times) < 8) or (sum(times[1:]) < seconds and len(times) < 3000):
        start = time.perf_counter()
        if isinstance(answer := run(), SelfTimed):
            return answer
        times.append(time.perf_counter() - start)
    return min(times[1:]), answer


def close(ours, theirs, rtol):
    """Peers may answer only a leading part, such as the coefficients without their errors."""
    theirs = np.ravel(np.asarray(theirs, float))
    ours = np.ravel(np.asarray(ours, float))[: len(theirs)]
    return np.allclose(ours, theirs, rtol=rtol, atol=rtol * np.nanmax(np.abs(ours), initial=0), equal_nan=True)


def show(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def run_race(name, target, race):
    """A row of the results table, and whether the answers agreed."""
    ours, answer = best_time(race.lineal)
    times, differing = {}, []
    for label, run in race.peers.items():
        label, _, package = label.partition(" (")
        if not package or importlib.util.find_spec(package[:-1]):
            with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
                times[label], theirs = best_time(run)
            if not (race.agree(answer, theirs) if race.agree else close(answer, theirs, race.rtol)):
                differing.append(label)
    if not times:
        return [name, show(ours), "none installed", "", f"{target:g}", race.note()], True
    peer = min(times, key=times.get)
    ratio = times[peer] / ours
    notes = [race.note(), "short" * (ratio < target), *(f"{label} DISAGREES" for label in differing)]
    cells = [name, show(ours), f"{peer} {show(times[peer])}", f"{ratio:.1f}", f"{target:g}"]
    return [*cells, "; ".join(filter(None, notes))], not differing
