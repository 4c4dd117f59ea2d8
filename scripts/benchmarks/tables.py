"""The results as Markdown."""

import math
import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean
from textwrap import fill

import psutil

from scripts.benchmarks.records import EQUAL_ARI, EQUAL_COST, INTERFACES, Accuracy, Check

TIMES = "\N{MULTIPLICATION SIGN}"
LIBRARIES = (
    "streamclust numpy numba pyarrow scikit-learn betula-cluster faiss-cpu fastcluster kmedoids "
    "onebatch fast-hdbscan dbscan kmodes dask dask-ml"
)
LEGEND = (
    "A cell gives our speed-up, the peer, the peer's cost over ours, our time, and our process's "
    "peak memory. The peer is the fastest whose cost is at most 2% above ours; where there is "
    "none, † marks the most accurate. Where a row has several variants, a cell shows the worst. "
    "**Losses are in bold**, in speed or by over 2% in cost. A method's job is to cluster the rows "
    "and label them all. `Birch` meets the peer on an array; `streamclust.fit` meets it from "
    "Parquet to Parquet, with pyarrow reading and writing for the peer; the command line meets a "
    "whole Python process that does the same. A peer writes only the clusters, where we add row "
    "numbers and distances. One that needs over 2 s on the array is given that time plus the time "
    "of reading and writing alone. The cost is the squared error; for medoids and medians the mean "
    "distance, for `gmm` minus the log-likelihood, for density methods one over the ARI, and for "
    "categories Huang's."
)
ACCURACY_LEGEND = (
    "A cell gives the adjusted Rand index (ARI) against the true groups, in hundredths: ours on "
    "shuffled, sorted and drifting rows, and after the slash the in-memory peer's. * marks a peer "
    "that could cluster only a sample, and gave each other row the cluster of its nearest centre "
    f"or sampled row. **Misses are in bold**: over {EQUAL_ARI} below the peer or below our result "
    "on shuffled rows, or refused."
)


def report(parts, command):
    """`parts` maps each part's name to its measured rows."""
    rows = [row for own in parts.values() for row in own if row.timings]
    sections = [fill(f"From `{command}`, on {environment()}.", 100)]
    if rows:
        sections += ["## Speed", fill(LEGEND, 100), speed_table(rows), fill(totals(rows), 100)]
    if scored := [row for own in parts.values() for row in own if row.accuracies]:
        sections += ["## Accuracy", fill(ACCURACY_LEGEND, 100), accuracy_table(scored)]
        sections += [count_of_misses(scored)]
    if any(row.checks for own in parts.values() for row in own):
        sections += ["## Checks", check_table(parts)]
    return typeset("\n\n".join(sections))


def typeset(text):
    return re.sub(r"(?<= )x(?= )|(?<=\d)x\b", TIMES, text)


def environment():
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):  # only Linux has this file, and not always with this line
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    versions = []
    for library in LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{library} {metadata.version(library)}")
    return (
        f"{os.cpu_count()} cores of {processor} with {psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"under {platform.system()}, Python {platform.python_version()}, {', '.join(versions)}"
    )


def speed_table(rows):
    lines = [line("job", "input", "worst", *INTERFACES), "|---|---|--:|---|---|---|"]
    for row in sorted(rows, key=lambda row: min(map(rank, row.timings))):
        cells = [cell([t for t in row.timings if t.interface == own]) for own in INTERFACES]
        lines.append(line(row.job, row.input, speed_up(min(row.timings, key=rank)), *cells))
    return "\n".join(lines)


def totals(rows):
    equal = [(t, row) for row in rows for t in row.timings if t.has_equal_peer]
    if not equal:
        return "No job has a peer of equal quality."
    worst, worst_row = min(equal, key=lambda pair: pair[0].speed_up)
    ratios = [timing.speed_up for timing, _ in equal]
    means = [
        f"{interface} {ratio(geometric_mean(own))}"
        for interface in INTERFACES
        if (own := [timing.speed_up for timing, _ in equal if timing.interface == interface])
    ]
    return (
        f"Of {sum(len(row.timings) for row in rows)} timings, {len(ratios)} have a peer of equal "
        f"quality. Their geometric mean is {ratio(geometric_mean(ratios))} ({', '.join(means)}). "
        f"Losses: {sum(own < 1 for own in ratios)}. "
        f"The worst is {ratio(worst.speed_up)} ({worst_row}; {worst.interface})."
    )


def accuracy_table(rows):
    cells = {(row.job, row.input): text_of(row.accuracies[0]) for row in rows}
    jobs, inputs = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    lines = [line("method", *inputs), "|---" * (1 + len(inputs)) + "|"]
    lines += [line(job, *(cells.get((job, input), "") for input in inputs)) for job in jobs]
    return "\n".join(lines)


def count_of_misses(rows):
    misses = [any(map(own.is_miss, own.ours)) for row in rows for own in row.accuracies]
    return f"Cells with a miss: {sum(misses)} of {len(misses)}."


def check_table(parts):
    lines = [line("part", "check", "input", "result"), "|---|---|---|---|"]
    for name, rows in parts.items():
        lines += [
            line(f"`{name}`", row.job, row.input, "; ".join(map(text_of, row.checks)))
            for row in rows
            if row.checks
        ]
    return "\n".join(lines)


def cell(timings):
    if not timings:
        return ""
    best = f"; at best {speed_up(max(timings, key=rank))}" if len(timings) > 1 else ""
    return text_of(min(timings, key=rank)) + best


def text_of(record):
    if isinstance(record, Check):
        return bold(record.result, not record.is_met)
    if isinstance(record, Accuracy):
        ours = [bold(hundredths(ari), record.is_miss(order)) for order, ari in record.ours.items()]
        return f"{' '.join(ours)} / {hundredths(record.peer)}" + "\\*" * record.is_sampled
    against = f"{speed_up(record)} {record.peer}" if record.peer else "no peer"
    if record.cost_ratio is not None:
        against += ", " + bold(f"{record.cost_ratio:.3f}", record.cost_ratio < 1 / EQUAL_COST)
    memory = f", {record.peak_mb:.0f} MB" if record.peak_mb else ""
    variant = f"{record.variant}: " if record.variant else ""
    return f"{variant}{against}; {duration(record.seconds)}{memory}"


def rank(timing):
    return timing.speed_up or math.inf


def speed_up(timing):
    if timing.peer is None:
        return ""
    return bold(ratio(timing.speed_up), timing.speed_up < 1) + "†" * (not timing.has_equal_peer)


def ratio(value):
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f}x"


def hundredths(ari):
    return "refused" if ari is None else str(round(100 * ari))


def duration(seconds):
    if seconds < 0.1:
        return f"{1000 * seconds:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.{2 if seconds < 10 else 0}f} s"


def bold(text, is_loss):
    return f"**{text}**" if is_loss else text


def line(*cells):
    return f"| {' | '.join(cells)} |"
