"""Time streamclust beside its peers, and print Markdown tables. Run nothing else meanwhile."""

import argparse
import importlib
import shlex
import sys
import time
import traceback
import warnings
from pathlib import Path

from scripts.benchmarks import tables, workspace
from scripts.benchmarks.measuring import log
from scripts.benchmarks.records import Check, Row, Timing
from streamclust import StreamclustWarning

PARTS = [
    "sweep",
    "streams",
    "predict",
    "quality",
    "accuracy",
    "medoids",
    "hierarchies",
    "mixtures",
    "density",
    "categories",
    "commands",
    "files",
    "reading",
    "explain",
    "segments",
    "living",
    "growth",
]
ONLY_IF_NAMED = ["cluster", "huge", "endurance"]  # long checks of limits


def main():
    given = parse_arguments()
    warnings.simplefilter("ignore", StreamclustWarning)
    parts = {}
    try:
        with workspace.opened(given.data, given.scale, given.seed):
            for name in given.parts:
                started = time.perf_counter()
                parts[name] = [row for row in rows_of(name) if matches(row, given.only)]
                for row in parts[name]:
                    measure(row)
                seconds = time.perf_counter() - started
                log(f"Part {name}: {len(parts[name])} rows in {seconds:.0f} s.")
    finally:  # after Ctrl-C too
        print(tables.report(parts, command(given)))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    known = f"any of {', '.join(PARTS)}; and {', '.join(ONLY_IF_NAMED)}, which run only if named"
    parser.add_argument("parts", nargs="*", default=PARTS, help=known)
    parser.add_argument("--data", type=Path, help="the public data sets; see docs/benchmarks.md")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        help="only rows whose job or input has this text; repeat it to add other rows",
    )
    parser.add_argument("--seed", type=int, default=0, help="other inputs for the part accuracy")
    parser.add_argument(
        "--scale", type=float, default=1, help="shrink generated inputs, to try the benchmark out"
    )
    given = parser.parse_args()
    if unknown := set(given.parts) - {*PARTS, *ONLY_IF_NAMED}:
        parser.error(f"there is no part {unknown.pop()}")
    if given.seed < 0:
        parser.error("the seed cannot be negative")
    if given.data and not given.data.is_dir():
        parser.error(f"there is no folder {given.data}")
    return given


def command(given):
    words = ["python3", "scripts/run.py", "benchmark", *(given.parts * (given.parts != PARTS))]
    words += ["--data", "DIR"] if given.data else []
    words += [word for text in given.only for word in ("--only", text)]
    words += ["--seed", str(given.seed)] if given.seed else []
    words += ["--scale", str(given.scale)] if given.scale != 1 else []
    return shlex.join(words)


def rows_of(part):
    """A part that cannot be imported becomes one row, which fails in its turn."""
    module = f"scripts.benchmarks.parts.{part}"
    try:
        return importlib.import_module(module).ROWS
    except Exception:
        return [Row(part, "all", importlib.import_module, module)]


def matches(row, texts):
    """A text can be pasted from the table."""
    return any(
        text.replace(tables.TIMES, "x").lower() in str(row).lower() for text in texts or [""]
    )


def measure(row):
    log(f"{time.strftime('%X')} {row}")
    try:
        with workspace.for_one_row():
            for record in row.measure():
                row.add(record)
                label = record.interface if isinstance(record, Timing) else "check"
                log(f"  {label}: {tables.text_of(record)}")
    except workspace.NoPublicDataError:
        log("  skipped: it needs --data")
    except Exception as error:
        traceback.print_exc(file=sys.stderr)
        row.add(Check(f"failed with {type(error).__name__}", is_met=False))


if __name__ == "__main__":
    main()
