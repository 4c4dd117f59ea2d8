"""Time streamclust and its peers in turn, and print the ratios. Run nothing else meanwhile."""

import argparse
import importlib
import os
import platform
import warnings
from pathlib import Path

from streamclust import StreamclustWarning

PARTS = [
    "streams",
    "files",
    "predict",
    "quality",
    "medoids",
    "hierarchies",
    "reading",
    "living",
    "explain",
    "mixtures",
    "density",
    "categories",
    "cluster",
    "categories",
    "commands",
    "growth",
    "sweep",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--data", type=Path, help="the public data sets; see docs/benchmarks.md")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    warnings.simplefilter("ignore", StreamclustWarning)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in given.parts:
        part = importlib.import_module(f"scripts.benchmarks.{name}")
        print(f"\n## {name}: {part.__doc__.splitlines()[0]}")
        part.main(given.data)


if __name__ == "__main__":
    main()
