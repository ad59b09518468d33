"""Run the benchmarks, and print a Markdown table of the ratios."""

import argparse
import importlib
import pkgutil
import re
import sys

import benchmarks
from benchmarks.harness import JOBS, run_race


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the jobs that match this regular expression")
    parser.add_argument("--list", action="store_true", help="name the jobs, and run none")
    arguments = parser.parse_args()
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name.startswith("bench_"):
            importlib.import_module(f"benchmarks.{module.name}")
    chosen = sorted((job for job in JOBS if re.search(arguments.pattern, job[0])), key=lambda job: job[0].split(":")[0])
    if arguments.list:
        print("\n".join(name for name, _, _ in chosen))
        return 0
    print("| job | lineal | fastest peer | ratio | target | note |\n|:--|--:|--:|--:|--:|:--|")
    failures = 0
    for name, target, prepare in chosen:
        cells, agreed = run_race(name, target, prepare())
        failures += not agreed
        print("| " + " | ".join(cells) + " |", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
