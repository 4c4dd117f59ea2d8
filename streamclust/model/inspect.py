"""Inspect: the columns that a fit by the given method would use."""

from dataclasses import replace

from streamclust.io.choosing.inspection import Inspection, inspect_source
from streamclust.io.choosing.roles import role_of
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.methods.checks import settled_metric
from streamclust.methods.registry import method_named
from streamclust.model.columns import choose_encoder, with_fitted_transforms
from streamclust.model.trees import scale_notes
from streamclust.options import Options


def inspect_for_fit(source: Source, options: Options) -> Inspection:
    options = settled_metric(options)
    if method_named(options.method).columns != "numbers" or options.transform:
        return _by_layout(source, options)
    found = inspect_source(source, options)
    return replace(found, notes=[*found.notes, *map(str, scale_notes(options, found.is_table))])


def _by_layout(source: Source, options: Options) -> Inspection:
    layout = with_fitted_transforms(choose_encoder(source, options), source, options, None).layout
    found = inspect_source(source, replace(options, columns=None))
    reasons = {column.name: column.reason for column in found.columns}

    def why_not(name: str) -> Message | str:
        if name in layout.columns:
            return ""
        if name == options.weight:
            return "the row weights"
        if name in options.exclude:
            return Message("named in {--exclude}")
        if options.columns is not None:
            return Message("not named in {--columns}")
        if not layout.n_categorical and (reason := reasons[name]):
            return reason
        return role_of(source.schema.field(name)) or "see the notes"

    columns = [
        replace(column, used=column.name in layout.columns, reason=str(why_not(column.name)))
        for column in found.columns
    ]
    scaling = scale_notes(options, layout.is_table) if layout.numeric.columns else []
    return replace(
        found,
        columns=columns,
        width=layout.width,
        is_table=layout.is_table,
        notes=list(map(str, [*layout.notes, *scaling])),
        warnings=list(map(str, layout.warnings + source.warnings)),
    )
