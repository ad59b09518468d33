"""Time and memory as a file grows tenfold, and throughput on Dask workers of one core each.

Run `python -m benchmarks.scaling` on Linux. It needs 6 GB in the temporary folder.
"""

import os
import shutil
import tempfile
from pathlib import Path

import polars as pl
from distributed import Client, LocalCluster

import lineal
from benchmarks.bench_command import command, data_file, peak_memory
from benchmarks.data import formula
from benchmarks.harness import best_time, show

ROWS, FORMULA = 5_000_000, formula(10)


def tenfold(path, target):
    if path.endswith("parquet"):
        pl.scan_parquet([path] * 10).sink_parquet(target)
        return
    with open(target, "wb") as out:
        for copy in range(10):
            with open(path, "rb") as rows:
                out.write(rows.readline() * (copy == 0))
                shutil.copyfileobj(rows, out)


def growth(suffix, folder):
    small, large = data_file(ROWS, 10, suffix), f"{folder}/large.{suffix}"
    tenfold(small, large)
    for path, rows in ((small, ROWS), (large, 10 * ROWS)):
        seconds = best_time(lambda path=path: command(path, FORMULA))[0]
        size, peak = os.path.getsize(path) / 1e9, peak_memory("-m", "lineal", "fit", path, FORMULA)
        print(f"| {suffix}, {rows:,} rows, {size:.2f} GB | {show(seconds)} | {peak} |", flush=True)
    os.unlink(large)


def throughput(suffix, workers, folder, copies=4):
    paths = [shutil.copy(data_file(ROWS, 10, suffix), f"{folder}/{k}.{suffix}") for k in range(copies)]
    options = {"n_workers": workers, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, env={"POLARS_MAX_THREADS": "1"}) as cluster, Client(cluster) as client:
        for core, worker in zip(sorted(os.sched_getaffinity(0)), client.nthreads(), strict=False):
            client.run(pin, core, workers=[worker])
        seconds = best_time(lambda: lineal.fit(FORMULA, paths, scheduler=cluster.scheduler_address))[0]
    rates = f"{copies * ROWS / seconds / 1e6:.1f}M rows/s, {sum(map(os.path.getsize, paths)) / seconds / 1e6:.0f} MB/s"
    print(f"| {suffix}, {workers} workers | {show(seconds)} | {rates} |", flush=True)
    for path in paths:
        os.unlink(path)


def pin(core):
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), {core})


def main():
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("csv", "parquet"):
            growth(suffix, folder)
            for workers in (1, 2):
                throughput(suffix, workers, folder)


if __name__ == "__main__":
    main()
