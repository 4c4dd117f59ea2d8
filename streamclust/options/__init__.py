"""Each option's name, default and help, once. The flag `--max-entries` is `max_entries`."""

import dataclasses
import difflib
from collections.abc import Mapping
from typing import Any

from streamclust.errors import OptionError
from streamclust.options.declare import OptionGroup
from streamclust.options.engine import MethodOptions, RefineOptions, RunOptions, SummaryOptions
from streamclust.options.table import ColumnOptions, FormatOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(
    RunOptions, RefineOptions, MethodOptions, SummaryOptions, ColumnOptions, FormatOptions
):
    """All options."""

    def values_of(self, *groups: type[OptionGroup]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in option_names(*groups)}

    def updated(self, keywords: Mapping[str, Any], *groups: type[OptionGroup]) -> "Options":
        """These options with `keywords` applied, each of which must belong to one of `groups`."""
        known = option_names(*groups or [Options])
        for name in keywords:
            if name not in known:
                nearest = difflib.get_close_matches(name, known, n=1)
                advice = (
                    f"Did you mean {nearest[0]}?" if nearest else f"It takes {', '.join(known)}."
                )
                raise OptionError(f"This call has no option {name}. {advice}")
        return dataclasses.replace(self, **keywords)


def option_names(*groups: type[OptionGroup]) -> list[str]:
    return [field.name for group in groups for field in dataclasses.fields(group)]
