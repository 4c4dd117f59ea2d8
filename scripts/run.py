"""Set up a virtual environment in .venv, and run a task in it. It needs only Python 3.11 or later.

python scripts/run.py demo                  cluster the bundled flights table into out/
python scripts/run.py test [PYTEST ARGS]    run the tests
python scripts/run.py lint                  run ruff, mypy and import-linter
python scripts/run.py benchmark [ARGS]      install the peers, and time them beside streamclust
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")

DEMO = (
    "streamclust fit datasets/flights.parquet -k 5 -c dep_delay,arr_delay,air_time,distance "
    "--keep carrier,dest -m out/flights.model -o out/labels.parquet"
)
# For each task, the package with the extras that it needs, and its commands.
TASKS = {
    "demo": (".", [DEMO]),
    "test": (".[test]", ["pytest"]),
    "lint": (".[lint]", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "benchmark": (".[benchmark]", ["python -m scripts.benchmarks"]),
}


def run(program, *arguments):
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    package, commands = TASKS[sys.argv[1]]
    if not any(PROGRAMS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    print(f"Installing {package} into {ENVIRONMENT.name} ...", flush=True)
    run("python", "-m", "pip", "install", "--quiet", "--editable", package)
    (ROOT / "out").mkdir(exist_ok=True)
    for command in commands:
        print("$", command, *sys.argv[2:], flush=True)
        run(*command.split(), *sys.argv[2:])


if __name__ == "__main__":
    main()
