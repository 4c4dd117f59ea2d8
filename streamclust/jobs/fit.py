"""Fit: one scan into a tree, then a method on its summary."""

from collections.abc import Sequence
from dataclasses import replace

from streamclust.core.space import point_width
from streamclust.engine.categories import keep_off_dask
from streamclust.engine.memory import Plan, plan_memory
from streamclust.engine.planning import new_tree, scale_notes, with_scale
from streamclust.engine.scan import Scanner, require_rescannable
from streamclust.errors import InputError, NoRowsError, OptionError
from streamclust.feedback import listener
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.labels import check_labels
from streamclust.io.outputs import PathLike
from streamclust.io.privacy import privacy_of
from streamclust.io.source import Source
from streamclust.jobs.steps import Steps
from streamclust.messages.message import Message
from streamclust.messages.notation import as_json_types
from streamclust.methods.checks import checked
from streamclust.methods.registry import method_named
from streamclust.model.diagnosis import describe_missing, doubts_about_rows, doubts_about_tree
from streamclust.model.records import never, record_of, unless_downloaded_twice
from streamclust.model.state import Learned, State
from streamclust.options import Options
from streamclust.options.engine import MATCHING


def fit_source(
    source: Source,
    options: Options,
    keep: Sequence[str] = (),
    labels: PathLike | None = None,
    to_save: bool = False,
    hash_inputs: bool = True,
) -> tuple[State, int]:
    """The model, and the number of scans that it took.

    `keep` names columns to report for medoids, and to write to `labels`, which follow later.
    """
    options = checked(options)
    keep_off_dask(source, options)
    require_rescannable(source, labels=labels, refine=options.refine, keep=keep)
    if keep and labels is None and not method_named(options.method).has_medoids:
        raise OptionError("--keep copies columns to the labels. Say where those go, with -o.")
    with source.connected():
        check_labels(labels, source, keep)
        steps = _steps_for(source, options)
        state, scanner, plan = begin(source, options, keep)

        records = [record_of(item, state.layout) for item in source.inputs]  # as they are now
        whole = unless_downloaded_twice if hash_inputs else never
        (tree, counts), digests = steps.grow(scanner, state.learned.tree, whole)
        ledger = tuple(
            replace(record.with_digest(digest), rows=n_rows)
            for record, digest, n_rows in zip(records, digests, source.rows_by_input, strict=True)
        )
        state = replace(state, learned=Learned(tree, counts, ledger))
        conclude_scan(state, source)
        tree.fix_scale()

        try:
            state = steps.with_clusters(state, plan.method_bytes, scanner)
        except OptionError as error:
            if to_save:  # or else the user would try `recluster` on a model that is not this one
                raise OptionError(f"{error} Nothing was saved.") from None
            raise
        if keep and (rows := state.clustering.medoid_rows) is not None:
            values = as_json_types(steps.fetch_rows(rows, keep))
            state = replace(state, medoid_values=dict(zip(rows.tolist(), values, strict=True)))
    return state, scanner.scans


def begin(
    source: Source, options: Options, keep: Sequence[str] = (), trees: int = 1
) -> tuple[State, Scanner, Plan]:
    """Choose columns, scale and sizes, say so, and return a state that has learnt nothing."""
    require_rescannable(source, mean=options.missing == "mean")
    keep_off_dask(source, options)
    steps = _steps_for(source, options)
    if options.metric == MATCHING:
        from streamclust.io.choosing.categorical import choose_categories

        layout, categories = choose_categories(
            source, options, method_named(options.method).columns == "mixed"
        )
    else:
        layout = choose_columns(source, options, steps.survey)
        categories = None
    scaling = scale_notes(options, layout.is_table) if layout.numeric.columns else []
    for note in (*layout.notes, *map(Message.of, scaling)):
        listener().note(note)
    for warning in layout.warnings:
        listener().warn(warning)
    options = with_scale(options, layout.is_table)

    scanner = Scanner(source, layout, options)
    width = categories.room if categories else point_width(options.metric, layout.width)
    plan = plan_memory(options, width, scanner.reading_bytes(keep), trees=trees)
    if plan.note:
        listener().note(plan.note)
    tree = new_tree(options, layout.feature_names, plan.max_entries, categories)
    scanner.keep_to(plan.pace)
    if options.missing == "mean":
        scanner.fill = steps.column_means(scanner)
    state = State(options, layout, scanner.fill, Learned(tree), privacy=privacy_of(source.paths))
    return state, scanner, plan


def conclude_scan(state: State, source: Source) -> None:
    """Say what became of the rows, and refuse if none is left."""
    counts = state.learned.counts
    if counts.rows_read == 0:
        raise NoRowsError(f"{source.name} holds no rows.")
    if state.summary.size == 0:
        if counts.rows_used:
            raise InputError(f"Every row of {source.name} has the weight zero.")
        raise InputError(
            f"Every row of {source.name} lacks a value ({describe_missing(counts)}). Leave such "
            "columns out with --exclude, or fill them with --missing mean."
        )
    for note in _missing_notes(state):
        listener().note(note)
    for doubt in (*doubts_about_rows(counts), *doubts_about_tree(state.learned.tree)):
        listener().warn(doubt)


def with_notes_renewed(state: State, earlier: State) -> State:
    """The note on missing values counts all rows, and not only those of the `earlier` state."""
    stale = _missing_notes(earlier)
    lasting = [note for note in state.notes if note.text(True) not in stale]
    return replace(state, notes=(*lasting, *map(Message.of, _missing_notes(state))))


def _missing_notes(state: State) -> list[str]:
    counts = state.learned.counts
    if not counts.missing:
        return []
    if state.fill is not None:
        return [f"Filled missing values with their column's mean ({describe_missing(counts)})."]
    return [
        f"Skipped {counts.rows_skipped:,} of {counts.rows_read:,} rows for missing values "
        f"({describe_missing(counts)}); --missing mean fills them in."
    ]


def _steps_for(source: Source, options: Options) -> Steps:
    if not source.is_sharded:
        return Steps(source)
    from streamclust.jobs.sharded.learn import ShardedSteps

    return ShardedSteps(source, options)
