"""The memory that the command takes to absorb a million workers, their firms and the years, from a 5 GB file.

Run it as `python -m benchmarks.panel_file PATH [options of lineal fit]`. It writes the file if there is none.
"""

import os
import resource
import subprocess
import sys
import time

WORKERS, FIRMS, BYTES = 1_000_000, 50_000, 5e9


def write(path):
    """Year by year, with the workers in a new order each time. A fifth change firm, and a tenth are absent."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    ability, pay, firm = rng.normal(size=WORKERS), rng.normal(size=FIRMS), rng.integers(FIRMS, size=WORKERS)
    with open(path, "xb") as file:
        for year in range(1980, 2100):
            firm = np.where(rng.random(WORKERS) < 0.2, rng.integers(FIRMS, size=WORKERS), firm)
            worker = rng.permutation(WORKERS)[: WORKERS * 9 // 10]
            effects = ability[worker] + pay[firm[worker]] + 0.1 * (year - 1980)
            x = rng.normal(size=(5, len(worker))) + 0.5 * effects
            y = np.linspace(1, -1, 5) @ x + effects + rng.normal(size=len(worker))
            ids = {"worker": 10_000 + 7 * worker, "firm": firm[worker], "year": year, "w": rng.uniform(1, 2, len(y))}
            frame = pl.DataFrame({"y": y, **{f"x{j + 1}": x[j] for j in range(5)}, **ids})
            frame.write_csv(file, include_header=year == 1980)
            if file.tell() >= BYTES:
                return


if __name__ == "__main__":
    path, *options = sys.argv[1:]
    if not os.path.exists(path):
        write(path)
        os.execv(sys.executable, [sys.executable, "-m", "benchmarks.panel_file", path, *options])
    start, formula = time.perf_counter(), "y ~ x1 + x2 + x3 + x4 + x5 | worker + firm + year"
    subprocess.run([sys.executable, "-m", "lineal", "fit", path, formula, *options], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"\n{os.path.getsize(path) / 1e9:.1f} GB in {time.perf_counter() - start:.0f} s and {peak / 1e3:.0f} MB")
