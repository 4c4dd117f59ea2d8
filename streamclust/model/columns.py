"""Choose a new model's columns and their transforms."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from streamclust.core.passes import Mapped
from streamclust.core.space import SPHERICAL_METRICS
from streamclust.core.transforms import Transform
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.transforms import first_samples, fitted, named_transforms, sampled_columns
from streamclust.errors import OptionError
from streamclust.io.choosing.numeric import SurveyAll, choose, choose_columns
from streamclust.io.choosing.survey import survey as survey_start
from streamclust.io.layout import Layout
from streamclust.io.schemas import is_bare
from streamclust.io.source import Source
from streamclust.io.times import zone_of
from streamclust.io.values import plain_type
from streamclust.io.where import condition_of
from streamclust.messages.message import Message
from streamclust.messages.wording import quote
from streamclust.methods.registry import method_named
from streamclust.options import Options
from streamclust.passes.means import Scan
from streamclust.passes.sample import SampleColumns


def choose_encoder(source: Source, options: Options, survey: SurveyAll | None = None) -> Encoder:
    """For the columns that the method can cluster. Its transforms are not fitted yet."""
    kind = method_named(options.method).columns
    source.where = condition_of(options.where)  # columns are judged by the rows that meet it
    if source.where and is_bare(source.schema):
        survey_start(source, source.schema.names[:1], 1)  # which refuses if no row does
    transforms = _checked_transforms(source, options, kind)
    # A column with a transform is used, whatever its name and its type.
    names = list(dict.fromkeys(transform.column for transform in transforms))
    others = options.columns and tuple(name for name in options.columns if name not in names)
    rest, categories = replace(options, exclude=(*options.exclude, *names), columns=others), None
    if kind != "numbers":
        from streamclust.io.choosing.categorical import choose_categories

        layout, categories = choose_categories(source, rest, kind == "mixed", survey)
    elif not transforms:
        layout = choose_columns(source, options, survey)
    else:
        chosen = None if others == () else choose(source, rest, survey).layout
        layout = chosen or Layout([], [], options.weight, notes=list(source.notes))
    if transforms:
        layout = _with_columns(layout, transforms, [*(options.columns or ()), *source.schema.names])
    if transforms and categories:
        numbers = tuple(layout.numeric.feature_names)
        room = categories.room + len(numbers) - len(categories.numbers)
        categories = replace(categories, numbers=numbers, room=room)
    types = {own.name: plain_type(own.type) for own in source.schema} if source.where else {}
    tested = source.where.columns if source.where else ()
    zones = {name: zone for name in tested if (zone := zone_of(types.get(name)))}
    layout = replace(layout, where=options.where, zones=zones)
    return Encoder(layout, options.metric, options.missing, categories=categories)


def with_fitted_transforms(
    encoder: Encoder, source: Source, options: Options, scan: Scan | None
) -> Encoder:
    """Ranks and `auto` take a `scan`, if there can be one. Otherwise the first rows serve."""
    if not options.transform:
        return encoder
    layout, names = encoder.layout, sampled_columns(encoder.layout, options)
    if scan and names and any(kind in ("rank", "auto") for _, kind in options.transform):
        plain = replace(layout.numeric, columns=names, lengths=[None] * len(names), transforms=())
        job = Mapped(attrgetter("selected"), SampleColumns(names))
        samples = scan(Encoder(plain), "Sampling", job)
    else:
        samples = first_samples(source, names)
    return replace(encoder, layout=fitted(layout, options, samples))


def _checked_transforms(source: Source, options: Options, kind: str) -> list[Transform]:
    if not options.transform:
        return []
    problem = None
    if options.metric in SPHERICAL_METRICS:
        problem = f"does not go with the {options.metric} metric"
    elif kind == "categories":
        problem = f"is for numbers and times, which {options.method} does not take"
    elif is_bare(source.schema):
        problem = "needs a table, in which columns have names"
    for name, _ in options.transform:
        if name is not None and name in (*options.exclude, *options.categorical):
            problem = f"names {quote(name)}, which is left out or taken as categories"
    if problem:
        raise OptionError(Message("{--transform} {problem}.", problem=problem))
    return named_transforms(source, options)


def _with_columns(layout: Layout, transforms: Sequence[Transform], order: Sequence[str]) -> Layout:
    """With the transforms' columns among its numbers, which follow `order`."""
    lengths = dict(zip(layout.numeric.columns, layout.lengths, strict=False))
    for name in {transform.column for transform in transforms}:
        width = sum(transform.width for transform in transforms if transform.column == name)
        lengths[name] = width if width > 1 else None
    numbers = [name for name in dict.fromkeys(order) if name in lengths]
    return replace(
        layout,
        columns=[*numbers, *layout.categorical],
        lengths=[*map(lengths.get, numbers), *[None] * layout.n_categorical],
        transforms=tuple(own for name in numbers for own in transforms if own.column == name),
    )
