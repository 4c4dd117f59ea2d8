"""Each option's name, default and help, once. The flag `--max-entries` is `max_entries`."""

import dataclasses
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from streamclust.errors import OptionError
from streamclust.options.declare import OptionGroup
from streamclust.options.engine import (
    IngestOptions,
    MethodOptions,
    RefineOptions,
    RunOptions,
    SummaryOptions,
)
from streamclust.options.table import ColumnOptions, FormatOptions, LabelOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(
    RunOptions,
    LabelOptions,
    IngestOptions,
    RefineOptions,
    MethodOptions,
    SummaryOptions,
    ColumnOptions,
    FormatOptions,
):
    """All options."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any], allowed: Sequence[str]) -> "Options":
        """The options that `keywords` give, each of which must be `allowed`."""
        for name in keywords:
            if name not in allowed:
                nearest = difflib.get_close_matches(name, allowed, n=1)
                advice = (
                    f"Did you mean {nearest[0]}?" if nearest else f"It takes {', '.join(allowed)}."
                )
                raise OptionError(f"This call has no option {name}. {advice}")
        return cls(**keywords)

    def values_of(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


def option_names(*groups: type[OptionGroup]) -> list[str]:
    return [field.name for group in groups for field in dataclasses.fields(group)]


# What each verb takes, in the order of its help, and what a model keeps.
STORED_OPTIONS = option_names(MethodOptions, ColumnOptions, SummaryOptions, RefineOptions)
# How the first files were said to be written. They are defaults for later ones.
TEXT_OPTIONS = [name for name in option_names(FormatOptions) if name != "format"]
FIT_OPTIONS = STORED_OPTIONS + option_names(LabelOptions, FormatOptions, RunOptions)
INGEST_OPTIONS = [name for name in FIT_OPTIONS if name != "refine"] + option_names(IngestOptions)
RECLUSTER_OPTIONS = [*option_names(MethodOptions), "metric", "p", *option_names(RunOptions)]
# Of a scan that learns nothing.
SCAN_OPTIONS = ["where", "missing", *option_names(FormatOptions, RunOptions)]
ASSIGN_OPTIONS = option_names(LabelOptions) + SCAN_OPTIONS
INSPECT_OPTIONS = [
    *option_names(ColumnOptions),
    *("method", "scale", "metric", "categorical", "max_categories"),
    *option_names(FormatOptions),
]
