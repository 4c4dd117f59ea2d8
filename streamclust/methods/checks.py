"""Refuse options that make no sense together, before any data is read."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streamclust.core.categories import Categories
from streamclust.core.space import SPHERICAL_METRICS
from streamclust.errors import OptionError
from streamclust.messages.message import Message, Option
from streamclust.methods.method import Method
from streamclust.methods.registry import method_named, names_of_methods
from streamclust.options import Options, option_names
from streamclust.options.engine import MethodOptions, RefineOptions, RunOptions

_DEFAULTS = Options()
_FOR_ALL_METHODS = {"n_clusters", "method", "remove_outliers", "outlier_factor", "random_state"}
_FOR_SOME_METHODS = sorted(set(option_names(MethodOptions, RefineOptions)) - _FOR_ALL_METHODS)
_FOR_CATEGORIES = ("categorical", "category_weight", "max_categories")


def checked(options: Options) -> Options:
    """The options with the metric settled, if they make sense together."""
    options, method = settled_metric(options), method_named(options.method)
    _check_metric(options, method)
    _check_own_options(options, method)
    _check_k(options, method)
    _check_outlier_options(options, method)
    if method.check is not None:
        method.check(options)
    return options


def settled_metric(options: Options) -> Options:
    """The options with their method's default metric, unless another was asked for."""
    method = method_named(options.method)
    _check_category_options(options, method)
    return (
        options if _is_given(options, "metric") else replace(options, metric=method.default_metric)
    )


def lacks_k(options: Options) -> bool:
    """Whether nothing says how many clusters there are to be."""
    unsaid = options.n_clusters is None and options.distance_threshold is None
    return unsaid and not method_named(options.method).finds_k


def with_default_refine(options: Options) -> Options:
    """For rows that can be read again. A scan lets nothing fade, so it would undo a half-life."""
    scans = method_named(options.method).default_refine if options.half_life is None else 0
    return replace(options, refine=scans)


def check_starts(options: Options, n_columns: int) -> None:
    if not isinstance(options.init, str) and len(options.init[0]) != n_columns:
        template = "Each centre in {--init} has {found:,} values; expected {expected:,}."
        raise OptionError(Message(template, found=len(options.init[0]), expected=n_columns))


def check_served(method_name: str, categories: Categories | None) -> None:
    """Refuse a method that a summary with these categories cannot serve."""
    columns = method_named(method_name).columns
    if categories is None:
        if columns != "numbers":
            raise OptionError(
                Message(
                    "The model has counted no categories, which {name} needs. "
                    "Fit the data again with {--method:{name}}.",
                    name=method_name,
                )
            )
        return
    held = "mixed" if categories.numbers else "categories"
    if columns not in (held, "mixed"):
        raise OptionError(
            Message(
                "The model holds {held}, which {name} cannot cluster. "
                "Use {--method:{able}}, or fit the data again.",
                held="categories and numbers" if categories.numbers else "categories",
                name=method_name,
                able=names_of_methods(lambda other: other.columns == held)[0],
            )
        )


def changed_options(old: Options, changes: Mapping[str, Any]) -> Options:
    """Apply the changes. The old options that they make pointless go back to their defaults."""
    defaults: dict[str, Any] = dict.fromkeys(_outdated(old, changes))
    return replace(old, **{**defaults, **changes})


def _outdated(old: Options, changes: Mapping[str, Any]) -> set[str]:
    asked = Options(**changes)  # in their checked form
    method = method_named(asked.method if "method" in changes else old.method)

    outdated = {"refine", *option_names(RunOptions)}  # they told of the earlier call
    outdated |= {name for name in _FOR_SOME_METHODS if not method.takes(name)}
    if method.name != old.method:
        outdated |= {"n_init", "linkage"}  # they mean something else to each method
        if old.metric == method_named(old.method).default_metric:
            outdated.add("metric")
    if "metric" in changes:
        outdated.add("p")

    # A count, a height, given centres and a density method each settle k.
    if "n_clusters" in changes:
        outdated.add("distance_threshold")
        if not isinstance(old.init, str):
            outdated.add("init")
    if "distance_threshold" in changes or method.finds_k:
        outdated.add("n_clusters")

    stops_removing = "remove_outliers" in changes and not asked.remove_outliers
    if stops_removing or method.finds_k:
        outdated |= {"remove_outliers", "outlier_factor"}
    return outdated


def _is_given(options: Options, name: str) -> bool:
    return bool(getattr(options, name) != getattr(_DEFAULTS, name))


def _check_category_options(options: Options, method: Method) -> None:
    if method.columns == "numbers":
        for name in _FOR_CATEGORIES:
            if _is_given(options, name):
                able = " or ".join(names_of_methods(lambda other: other.columns != "numbers"))
                template = "{option} needs {--method} {able}."
                raise OptionError(Message(template, option=Option(name), able=able))
        return
    for name in ["threshold"] if method.columns == "mixed" else ["threshold", "category_weight"]:
        if _is_given(options, name):
            template = "The method {name} does not take {option}. Leave it out."
            raise OptionError(Message(template, name=method.name, option=Option(name)))


def _check_metric(options: Options, method: Method) -> None:
    metric = options.metric
    if (metric == "minkowski") != (options.p is not None):
        template = "{--metric:minkowski} and {--p} go together: give both or neither."
        raise OptionError(Message(template))
    is_scaled = options.scale in ("zscore", "minmax") or options.column_weights is not None
    if metric in SPHERICAL_METRICS and is_scaled:
        raise OptionError(
            Message(
                "The {metric} metric measures angles, which scaled columns would distort. "
                "Leave out {--scale} and {--column-weights}.",
                metric=metric,
            )
        )
    if metric not in method.metrics:
        raise OptionError(
            Message(
                "The method {name} cannot honour the {metric} metric. "
                "Use {--metric} {metrics}, or one of the methods {able}.",
                name=method.name,
                metric=metric,
                metrics=" or ".join(method.metrics),
                able=", ".join(names_of_methods(lambda other: metric in other.metrics)),
            )
        )


def _check_own_options(options: Options, method: Method) -> None:
    unused = [name for name in _FOR_SOME_METHODS if not method.takes(name)]
    if given := [name for name in unused if _is_given(options, name)]:
        raise OptionError(
            Message(
                "The method {name} has no use for {option}. "
                "Leave it out, or choose {--method} {able}.",
                name=method.name,
                option=Option(given[0]),
                able=" or ".join(names_of_methods(lambda other: other.takes(given[0]))),
            )
        )


def _check_k(options: Options, method: Method) -> None:
    if options.n_clusters is not None and options.distance_threshold is not None:
        raise OptionError(Message("Give either {-k} or {--distance-threshold}, not both."))
    if options.n_clusters is not None and method.finds_k:
        template = "The method {name} finds the number of clusters itself. Leave out {-k}."
        raise OptionError(Message(template, name=method.name))
    if lacks_k(options):
        raise OptionError(Message("Say how many clusters to find, with {-k}."))
    if options.max_entries is not None and options.max_entries < options.most_clusters:
        raise OptionError(
            Message(
                "{--max-entries:{entries}} is too few for {k:,} clusters. "
                "Allow at least one entry for each, and better 30.",
                entries=options.max_entries,
                k=options.most_clusters,
            )
        )


def _check_outlier_options(options: Options, method: Method) -> None:
    if options.remove_outliers and method.finds_k:
        template = "The method {name} finds noise itself. Leave out {--remove-outliers}."
        raise OptionError(Message(template, name=method.name))
    if options.outlier_factor is not None and not options.remove_outliers:
        raise OptionError(Message("{--outlier-factor} needs {--remove-outliers:True}."))
