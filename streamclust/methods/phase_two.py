"""Run a method on a summary, within memory, and refine its result on the real rows."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from streamclust.arrays import Block, read_only, select
from streamclust.core.clustering import Clustering
from streamclust.core.screened import Screened
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.core.threads import PLANNED_THREADS
from streamclust.feedback import Listener, listener, listening
from streamclust.kernels.threads import thread_count, using_threads
from streamclust.machine.limits import MemoryLimits
from streamclust.messages.message import Message
from streamclust.methods import METHODS, load_method
from streamclust.methods.memory import fewest_for_method, make_room, method_bytes
from streamclust.methods.steadiness import steadied
from streamclust.options import Options
from streamclust.options.candidates import Candidates
from streamclust.selection.choice import Choice
from streamclust.tree.condense import condense

Sift = Callable[[Iterable[Block]], Iterable[Block]]  # drops the noise from a pass's rows


class Rehearsal(Listener):
    """Drops the warnings of a trial run. The real one gives those that still hold."""

    def warn(self, message: Message | str) -> None:
        pass


def with_k_chosen(
    summary: Summary, space: Space, options: Options, spare_bytes: int
) -> tuple[Options, Choice | None]:
    """The options with a plain number of clusters, and how it was picked if there were several."""
    if not isinstance(options.n_clusters, Candidates):
        return options, None
    from streamclust.selection.choosing import choose_k

    with using_threads(thread_count()):  # which memory may limit
        choice = choose_k(summary, space, options, spare_bytes)
    return replace(options, n_clusters=choice.picked), choice


def cluster_summary(
    summary: Summary,
    space: Space,
    options: Options,
    spare_bytes: int,
    start: Clustering | None = None,
) -> Clustering:
    """The clusters, heaviest first unless their starts were given.

    Methods that can will stay near the earlier result `start`, unless that costs much more.
    """
    listener().advance("Clustering")
    run = _cluster_dense if options.remove_outliers else _cluster_all
    with using_threads(thread_count()):  # which memory may limit
        clustering = run(summary, space, options, spare_bytes, start)
    if not isinstance(options.init, str):
        return clustering
    # Ties go by the centres, so that the order of the rows plays no part.
    return clustering.reordered(np.lexsort([*clustering.centers.T[:4][::-1], -clustering.weights]))


def refined(
    clustering: Clustering,
    summary: Summary,
    space: Space,
    options: Options,
    one_pass: Callable[[str], Iterable[Block]],
) -> Clustering:
    """The result of the method's refining passes. `one_pass` takes a stage's name."""
    if options.refine == 0:
        return clustering
    method = load_method(options.method)
    refine = method.Refiner() if METHODS[options.method].has_medoids else method.refine

    def step(before: Clustering, dense: Summary, stage: str, sift: Sift) -> Clustering:
        after: Clustering = refine(before, dense, space, sift(one_pass(stage)))
        return after

    return refined_in_steps(clustering, summary, space, options, step)


def refined_in_steps(
    clustering: Clustering,
    summary: Summary,
    space: Space,
    options: Options,
    step: Callable[[Clustering, Summary, str, Sift], Clustering],
) -> Clustering:
    """Up to `options.refine` steps; fewer, if the centres come to rest. Noise takes no part."""
    screened = clustering if isinstance(clustering, Screened) else None
    if screened is not None:
        clustering, summary = screened.inner, summary.take(screened.is_dense)
    sift = functools.partial(_without_noise, screened, space)
    for done in range(options.refine):
        before = clustering
        clustering = step(before, summary, f"Refining {done + 1}/{options.refine}", sift)
        # Medoids try swaps with the rows that the pass before has kept, so one pass proves nothing.
        is_telling = done > 0 or not METHODS[options.method].has_medoids
        if is_telling and np.array_equal(before.centers, clustering.centers):
            break
    if screened is None:
        return clustering
    return Screened.around(clustering, screened.entry_points, screened.squared_entry_reaches)


def _without_noise(
    screened: Screened | None, space: Space, blocks: Iterable[Block]
) -> Iterable[Block]:
    if screened is None:
        return blocks
    return (select(block, screened.admits(block.rows, space)) for block in blocks)


def within_memory(summary: Summary, space: Space, options: Options, spare_bytes: int) -> Summary:
    """The summary itself, or a coarser one that the method can afford. Limits the threads."""
    size = _affordable_size(summary, options, spare_bytes)
    make_room(options, spare_bytes, functools.partial(_needed_bytes, summary, options, size))
    if size == summary.size:
        return summary
    listener().warn(
        f"{options.method} on {summary.size:,} entries would pass --memory, so they were "
        f"condensed to {size:,} first. Allow more memory to use them all."
    )
    return condense(summary, size, space.scale)


def _cluster_all(
    summary: Summary, space: Space, options: Options, spare_bytes: int, start: Clustering | None
) -> Clustering:
    wanted = options.n_clusters
    if wanted is not None and wanted > summary.size:
        options = replace(options, n_clusters=summary.size)
    affordable = within_memory(summary, space, options, spare_bytes)
    clustering = _run(affordable, space, options, start)
    if affordable is not summary:
        labels = clustering.label(read_only(summary.means), space)
        clustering = replace(clustering, entry_labels=labels)
    for warning in clustering.warnings:
        listener().warn(warning)
    if wanted is not None and clustering.n_clusters < wanted:
        listener().warn(_why_fewer(clustering.n_clusters, wanted, summary, options))
    return clustering


def _cluster_dense(
    summary: Summary, space: Space, options: Options, spare_bytes: int, start: Clustering | None
) -> Clustering:
    from streamclust.methods.sparse import find_sparse

    sparseness = find_sparse(summary, space.scale, options.outlier_factor)
    kept, spare_bytes = sparseness.is_dense, spare_bytes - _bytes_of(summary)
    if options.linkage != "single":  # whose chains have no rim, and would be joined by one
        with listening(Rehearsal()):
            first = _cluster_all(summary.take(kept), space, options, spare_bytes, None)
        kept = sparseness.with_rims(summary, first.centers, space.scale)
    start = start.inner if isinstance(start, Screened) else start
    inner = _cluster_all(summary.take(kept), space, options, spare_bytes, start)
    return Screened.around(inner, summary.means.copy(), sparseness.squared_reaches(kept))


def _run(summary: Summary, space: Space, options: Options, start: Clustering | None) -> Clustering:
    method = load_method(options.method)
    fresh: Clustering = method.cluster(summary, space, options)
    return fresh if start is None else steadied(fresh, start, method, summary, space, options)


def _affordable_size(summary: Summary, options: Options, spare_bytes: int) -> int:
    needed = functools.partial(_needed_bytes, summary, options)
    size, fewest, least = summary.size, min(summary.size, fewest_for_method(options)), np.inf
    while needed(size, PLANNED_THREADS) > spare_bytes:
        least = min(least, needed(size, PLANNED_THREADS))
        if size == fewest:
            limits = MemoryLimits.of(options)
            raise limits.refusal(limits.planned - spare_bytes + int(least))
        size = max(fewest, size * 15 // 16)
    return size


def _needed_bytes(summary: Summary, options: Options, size: int, threads: int) -> int:
    copy = 0 if size == summary.size else _bytes_of(summary)  # on which condensing works
    return copy + method_bytes(options, size, summary.width, threads)


def _bytes_of(summary: Summary) -> int:
    return sum(array.nbytes for array in summary)


def _why_fewer(found: int, wanted: int, summary: Summary, options: Options) -> str:
    if options.remove_outliers and found == summary.size:
        cause = "no more entries are dense enough. Raise --outlier-factor"
    elif summary.is_exact or found < summary.size:
        cause = f"the data has only {found:,} distinct {'row' if found == 1 else 'rows'}"
    elif options.threshold is not None:
        cause = f"the threshold left only {summary.size:,} entries. Lower it"
    else:
        cause = f"the summary has only {summary.size:,} entries. Fit again with more --max-entries"
    return f"Found {found:,} {'cluster' if found == 1 else 'clusters'}, not {wanted:,}: {cause}."
