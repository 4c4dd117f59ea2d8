"""The query: every column of a table, and each row's cluster.

Named expressions become columns of a chain of steps, so that each is computed once. There are three
forms, since engines differ in what they allow and in what they plan quickly:

- `_Columns` adds the steps to the table, then a score for each cluster, and drops them at the end.
- `_Lists` has one list of scores instead, since DuckDB takes minutes to plan 10,000 products.
- `_Subquery` is for SQLite and PostgreSQL, which can drop no column from a star, and allow few. The
  chain is a subquery for each row, which finds the least score in a table of the clusters.
"""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from streamclust.errors import OptionError
from streamclust.export.dialects import DIALECTS
from streamclust.export.expressions import Expression, in_order
from streamclust.export.recipe import Recipe
from streamclust.export.sql_expressions import ROW, Speller, Tree, call, literal
from streamclust.export.steps import cluster_id
from streamclust.feedback import listener
from streamclust.messages.message import Message
from streamclust.messages.wording import printable, quote

_PREFIX = "streamclust_"  # of the query's own names, which must not be those of a user's
_SCORES, _CLUSTER = _PREFIX + "scores", _PREFIX + "cluster"
_PARAMETERS_PER_TABLE = 1000  # under the limits on columns


def query(recipe: Recipe, dialect: str, table: str, column: str, name_column: str | None) -> str:
    speller = Speller(dialect)
    root = cluster_id(recipe, _condition(recipe))
    chain = _FORMS[speller.dialect.form](speller, root, _table(table, speller))
    outputs = {column: chain.label()}
    if name_column:
        names = [
            exp.If(this=literal(cluster.id), true=speller.string(cluster.name))
            for cluster in recipe.clusters
            if cluster.name
        ]
        no_names = exp.cast(exp.Null(), "text")
        outputs[name_column] = exp.Case(this=chain.label(), ifs=names) if names else no_names
    select = chain.select(
        [exp.Alias(this=tree, alias=speller.identifier(name)) for name, tree in outputs.items()]
    )
    text: str = _heading(recipe, dialect) + select.sql(dialect, pretty=True, copy=False) + "\n"
    _warn_of_limits(recipe, speller, outputs, len(text.encode()))
    return text


class _Chain:
    """The named parts of an expression, in steps that each need only the earlier ones."""

    def __init__(self, speller: Speller, root: Expression, table: Tree) -> None:
        self.speller, self.root, self.table = speller, root, table
        self.nodes = list(in_order(root))
        self.best = next(node for node in self.nodes if node.operation == "best")
        self.parameters = {
            node: at
            for at, node in enumerate((n for n in self.nodes if n.operation == "parameter"), 1)
        }
        self.names: dict[Expression, str] = {}
        self.depths: dict[Expression, int] = {}
        uses = Counter[str]()
        for node in self.nodes:
            self.depths[node] = max((self.depths[own] for own in node.operands), default=0)
            if speller.is_column(node):
                name = node.data if node.operation == "named" else node.operation
                self.depths[node] += 1
                uses[name] += 1
                self.names[node] = f"{name}_{uses[name]}"

    def steps(self, by_cluster: bool) -> list[list[Expression]]:
        steps = defaultdict(list)
        for node in self.names:
            if node.by_cluster == by_cluster:
                steps[self.depths[node]].append(node)
        return [steps[depth] for depth in sorted(steps)]


class _Columns(_Chain):
    def label(self) -> Tree:
        return self.speller.on_one_line(self.speller.spell(self.root, self._known))

    def select(self, outputs: list[Tree]) -> Tree:
        steps = [
            {self._name(node): self._defined(node) for node in step}
            for step in self.steps(by_cluster=False)
        ]
        steps += self._scoring()
        source, tables = self.table, []
        for number, step in enumerate(steps, 1):
            tables.append(
                _cte(f"step_{number}", _select([exp.Star(), *_aliases(step)], _as_row(source)))
            )
            source = _own_table(f"step_{number}")
        star = exp.Star(except_=[exp.column(name) for step in steps for name in step])
        if self.speller.dialect.can_rename:  # as the labels do with a kept column
            renamed = [
                exp.Alias(
                    this=exp.Column(this=self.speller.identifier(output.alias)),
                    alias=self.speller.identifier(f"input_{output.alias}"),
                )
                for output in outputs
            ]
            star.set("rename", renamed)
        return _select([star, *outputs], _as_row(source), tables)

    def _scoring(self) -> list[dict[str, Tree]]:
        clusters = range(len(self.best.data))
        steps = [
            {self._name(node, at): self._defined(node, at) for node in step for at in clusters}
            for step in self.steps(by_cluster=True)
        ]
        return [*steps, {_score(at): self._defined(self.best.operands[0], at) for at in clusters}]

    def _name(self, node: Expression, cluster: int = 0) -> str:
        return _PREFIX + self.names[node] + (f"_{cluster}" if node.by_cluster else "")

    def _defined(self, node: Expression, cluster: int = 0) -> Tree:
        tree = self.speller.define(node, lambda own: self._known(own, cluster))
        return self.speller.on_one_line(tree)

    def _known(self, node: Expression, cluster: int = 0) -> Tree:
        if node.operation == "parameter":
            return literal(node.data[cluster])
        if node.operation == "named":
            return _column(self._name(node, cluster))
        if len(node.data) == 1:
            return literal(node.data[0])
        scores = [_column(_score(at)) for at in range(len(node.data))]
        least = call("least", *(score.copy() for score in scores))
        ifs = [exp.If(this=s, true=literal(id_)) for s, id_ in zip(scores, node.data, strict=True)]
        return exp.Case(this=least, ifs=ifs)


class _Lists(_Columns):
    def _scoring(self) -> list[dict[str, Tree]]:
        score = self._defined(self.best.operands[0])
        for step in reversed(self.steps(by_cluster=True)):
            for node in step:  # a list of one gives a name to its value
                once = _mapped(score, self._name(node), [self._defined(node)])
                score = call("list_extract", once, literal(1))
        rows = [
            exp.Array(
                expressions=[literal(node.data[at]) for node in self.parameters] or [literal(0)]
            )
            for at in range(len(self.best.data))
        ]
        return [{_SCORES: _mapped(score, _CLUSTER, list(map(self.speller.on_one_line, rows)))}]

    def _known(self, node: Expression, cluster: int = 0) -> Tree:
        if node.operation == "parameter":
            return call("list_extract", _column(_CLUSTER), literal(self.parameters[node]))
        if node.operation != "best":
            return super()._known(node)
        position = call("list_position", _column(_SCORES), call("list_min", _column(_SCORES)))
        ids = self.speller.on_one_line(exp.Array(expressions=list(map(literal, node.data))))
        return call("list_extract", ids, position)


class _Subquery(_Chain):
    def label(self) -> Tree:
        steps, tables = self.steps(by_cluster=False), []
        needed = self._needs([self.root])
        for number, step in reversed(list(enumerate(steps, 1))):
            needed -= set(step)
            columns = [_column(self._name(node)) for node in self.names if node in needed]
            columns += self._defined(step)
            self._check_width(len(columns))
            source = _own_table(f"step_{number - 1}") if number > 1 else None
            tables.append(_cte(f"step_{number}", _once(_select(columns, source))))
            needed |= self._needs(node.operands[0] for node in step)
        source = _own_table(f"step_{len(steps)}") if steps else None
        label = self.speller.spell(self.root, self._known)
        return exp.Subquery(this=_select([label], source, tables[::-1]))

    def select(self, outputs: list[Tree]) -> Tree:
        tables = []
        for number, part in enumerate(self._parts(), 1):
            rows = [
                [literal(id_), *(literal(node.data[at]) for node in part)]
                for at, id_ in enumerate(self.best.data)
            ]
            rows[0][1:] = map(self.speller.double, rows[0][1:])  # which gives the columns' type
            tuples = (exp.Tuple(expressions=row) for row in rows)
            values = exp.Values(expressions=list(map(self.speller.on_one_line, tuples)))
            names = [_PREFIX + "id", *map(self._name, part)]
            tables.append(_cte(f"clusters_{number}", values, names))
        return _select([exp.Star(), *outputs], _as_row(self.table), tables)

    def _parts(self) -> list[list[Expression]]:
        parameters = list(self.parameters)
        starts = range(0, len(parameters) or 1, _PARAMETERS_PER_TABLE)
        return [parameters[start : start + _PARAMETERS_PER_TABLE] for start in starts]

    def _name(self, node: Expression) -> str:
        return _PREFIX + self.names[node] if node in self.names else f"p{self.parameters[node]}"

    def _defined(self, step: Iterable[Expression]) -> list[Tree]:
        return _aliases({self._name(node): self._written(node) for node in step})

    def _written(self, node: Expression) -> Tree:
        return self.speller.on_one_line(self.speller.define(node, self._known))

    def _known(self, node: Expression) -> Tree:
        if node.operation != "best":
            return _column(self._name(node))
        id_, score = _PREFIX + "id", _PREFIX + "score"
        source = _own_table("clusters_1")
        joins = [
            exp.Join(this=_own_table(f"clusters_{number}"), using=[exp.to_identifier(id_)])
            for number in range(2, len(self._parts()) + 1)
        ]
        for step in self.steps(by_cluster=True):
            self._check_width(len(self.parameters) + len(step) + 1)
            inner = _select([exp.Star(), *self._defined(step)], source, joins=joins)
            source, joins = _derived(_once(inner, len(node.data))), []
        scores = _aliases({score: self._written(node.operands[0])})
        scored = _derived(_select([_column(id_), *scores], source, joins=joins))
        ranked = _select([_column(id_)], scored)
        ranked.order_by(score, id_, dialect=self.speller.name, copy=False).limit(1, copy=False)
        return exp.Subquery(this=ranked)

    def _needs(self, roots: Iterable[Expression]) -> set[Expression]:
        """The steps' columns that they refer to."""
        found, seen, stack = set(), set(), list(roots)
        while stack:
            if (node := stack.pop()) in self.names and not node.by_cluster:
                found.add(node)
            elif node not in seen:
                seen.add(node)
                stack += node.operands
        return found

    def _check_width(self, n_columns: int) -> None:
        if n_columns > (most := self.speller.dialect.most_columns or 0):
            raise OptionError(
                f"The query would need {n_columns:,} columns, and {self.speller.name} allows "
                f"{most:,}. Export ONNX or another dialect, or cluster fewer numbers."
            )


_FORMS: dict[str, type[_Columns | _Subquery]] = {
    "columns": _Columns,
    "lists": _Lists,
    "subquery": _Subquery,
}


def _condition(recipe: Recipe) -> Expression | None:
    if recipe.where is None:
        return None
    from streamclust.export.conditions import admitted  # which loads all of pyarrow.compute

    return admitted(recipe)


def _table(name: str, speller: Speller) -> Tree:
    """Dots part a catalog, a schema and a table, except within double quotes."""
    parts = next(csv.reader([name], delimiter=".")) if name.isprintable() else []
    if not (1 <= len(parts) <= 3 and all(parts)):
        text = "{--table} is {name}; expected a name such as orders or sales.orders."
        raise OptionError(Message(text, name=quote(name)))
    identifiers = map(speller.identifier, reversed(parts))
    return exp.Table(**dict(zip(("this", "db", "catalog"), identifiers, strict=False)))


def _heading(recipe: Recipe, dialect: str) -> str:
    lines = [f"{len(recipe.clusters):,} {recipe.method} clusters, exported by streamclust."]
    lines += [f"{own.id}: {printable(own.name)}" for own in recipe.clusters if own.name]
    if not DIALECTS[dialect].can_rename:
        lines.append(
            "If the table has a column named like a new one, export again with another name."
        )
    return "".join(_comment(line, dialect) + "\n" for line in lines)


def _comment(line: str, dialect: str) -> str:
    """sqlglot writes comments only beside an expression, and keeps them from ending early."""
    carrier = exp.Null()
    carrier.add_comments([line.replace("${", "$ {")])
    return carrier.sql(dialect).removeprefix("NULL ")


def _warn_of_limits(recipe: Recipe, speller: Speller, outputs: Iterable[str], size: int) -> None:
    taken = {name.lower() for name in recipe.columns}
    for name in outputs:
        if name.lower() in taken and not speller.dialect.can_rename:
            text = "The query will have two columns named {name}. Give {--column} another name."
            listener().warn(Message(text, kind="duplicate-column", name=quote(name)))
    if size > (most := speller.dialect.most_bytes or size):
        text = "The query has {size:,} bytes, and {dialect} takes {most:,}. Export ONNX instead."
        listener().warn(
            Message(text, kind="long-query", size=size, dialect=speller.name, most=most)
        )


def _select(
    columns: list[Tree], source: Tree, tables: Sequence[Tree] = (), joins: Sequence[Tree] = ()
) -> Tree:
    return exp.Select(
        expressions=columns,
        from_=exp.From(this=source) if source else None,
        joins=list(joins),
        with_=exp.With(expressions=list(tables)) if tables else None,
    )


def _mapped(result: Tree, variable: str, values: list[Tree]) -> Tree:
    each = exp.Comprehension(
        this=result, expression=_column(variable), iterator=exp.Array(expressions=values)
    )
    return exp.Array(expressions=[each])


def _once(select: Tree, n_rows: int = 1) -> Tree:
    """Without an offset, an engine would copy its expressions to wherever they are used."""
    return select.limit(n_rows, copy=False).offset(0, copy=False)


def _cte(name: str, content: Tree, columns: Sequence[str] = ()) -> Tree:
    """One with `columns` is a table of values, to be built once rather than for each row."""
    names = list(map(exp.to_identifier, columns))
    alias = exp.TableAlias(this=exp.to_identifier(_PREFIX + name), columns=names)
    return exp.CTE(this=content, alias=alias, materialized=True if columns else None)


def _derived(select: Tree) -> Tree:
    return exp.Subquery(this=select, alias=exp.TableAlias(this=exp.to_identifier("clusters")))


def _own_table(name: str) -> Tree:
    return exp.Table(this=exp.to_identifier(_PREFIX + name))


def _as_row(table: Tree) -> Tree:
    table.set("alias", exp.TableAlias(this=exp.to_identifier(ROW)))
    return table


def _column(name: str) -> Tree:
    return exp.Column(this=exp.Identifier(this=name, quoted=False))


def _score(cluster: int) -> str:
    return f"{_PREFIX}score_{cluster}"


def _aliases(columns: Mapping[str, Tree]) -> list[Tree]:
    return [exp.Alias(this=tree, alias=exp.to_identifier(name)) for name, tree in columns.items()]
