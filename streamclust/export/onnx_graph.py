"""The ONNX graph: an input for each column, and the clusters' ids as its output.

Inside it, a value for each row has the shape (rows, 1), one for each cluster (1, k), and one for
both (rows, k). NaN stands for a missing number.
"""

import json
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from streamclust.core.categories import BITS, CODES, FLAGS
from streamclust.errors import OptionError
from streamclust.export.expressions import Expression, in_order
from streamclust.export.lookups import Lookup
from streamclust.export.recipe import Recipe
from streamclust.export.steps import cluster_id
from streamclust.messages.message import Message
from streamclust.messages.wording import quote

_ML = "ai.onnx.ml"
_OPERATOR_SETS = {"": 17, _ML: 2}  # old enough for any runtime in use
_OPERATORS = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "less", "equal")},
    **{name: name.title() for name in ("abs", "sign", "floor", "sin")},
    **{"at_most": "LessOrEqual", "both": "And", "either": "Or", "ln": "Log", "power": "Pow"},
}


def graph(recipe: Recipe, column: str, name_column: str | None) -> bytes:
    for name in recipe.columns:
        if name in (column, name_column):
            text = "An input and an output would both be named {name}. Give {--column} another."
            raise OptionError(Message(text, name=quote(name)))
        if not name:
            raise OptionError("An input of an ONNX graph needs a name, and a column has none.")
    builder = _Builder(recipe, [column, name_column or ""])
    label = builder.build(cluster_id(recipe))
    # Integers have no null, so a row that is skipped gets -1, as it does from `predict`.
    label = builder.add("Where", builder.add("IsNaN", label), builder.constant(-1.0), label)
    label = builder.add("Reshape", label, builder.constant([-1]))
    builder.add("Cast", label, to=TensorProto.INT64, output=column)
    outputs = [helper.make_tensor_value_info(column, TensorProto.INT64, ["rows"])]
    names = {cluster.id: cluster.name or "" for cluster in recipe.clusters}
    if name_column:
        table: dict[str, Any] = {"keys_int64s": list(names), "values_strings": list(names.values())}
        builder.add("LabelEncoder", column, output=name_column, default_string="", **table)
        outputs.append(helper.make_tensor_value_info(name_column, TensorProto.STRING, ["rows"]))
    inputs = [builder.inputs[name] for name in recipe.columns]
    model = helper.make_model_gen_version(
        helper.make_graph(builder.nodes, recipe.method, inputs, outputs, builder.constants),
        producer_name="streamclust",
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPERATOR_SETS.items()],
    )
    properties = {"names": json.dumps({id_: name for id_, name in names.items() if name})}
    helper.set_model_props(model, properties | ({"where": recipe.where} if recipe.where else {}))
    return bytes(model.SerializeToString())


class _Builder:
    def __init__(self, recipe: Recipe, outputs: list[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: dict[str, Any] = {}
        self._recipe = recipe
        self._values: dict[Expression, str] = {}
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in [*recipe.columns, *outputs]):
            self._prefix += "_"
        for dimension in recipe.dimensions:
            more = [] if dimension.element is None else [dimension.element + 1]
            self._declare(dimension.column, TensorProto.DOUBLE, *more)
        for index, category in enumerate(recipe.categories):
            modes = [cluster.modes[index] for cluster in recipe.clusters]
            is_number = category.kind in (FLAGS, BITS, CODES) and all(map(_is_float, modes))
            self._declare(category.column, TensorProto.DOUBLE if is_number else TensorProto.STRING)

    def build(self, root: Expression) -> str:
        for node in in_order(root):
            self._values[node] = self._spell(node, [self._values[own] for own in node.operands])
        return self._values[root]

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{self._prefix}v{len(self.nodes)}"
        domain = _ML if operator == "LabelEncoder" else None
        self.nodes.append(helper.make_node(operator, inputs, [output], domain=domain, **attributes))
        return output

    def constant(self, value: Any) -> str:
        name = f"{self._prefix}c{len(self.constants)}"
        array = np.asarray(value)
        array = array.astype(np.int64) if array.dtype.kind == "i" else array
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def _declare(self, name: str, kind: int, *more: int) -> None:
        self.inputs[name] = helper.make_tensor_value_info(name, kind, ["rows", *more])

    def _spell(self, node: Expression, operands: list[str]) -> str:
        add, constant, data = self.add, self.constant, node.data
        match node.operation:
            case "number" | "clock" | "instant":
                return self._upright(data)
            case "vector":
                return str(data[0])
            case "element":
                return add("Gather", operands[0], constant([data]), axis=1)
            case "category":
                return self._category(*data)
            case "constant":
                return constant(np.nan if data is None else float(data))
            case "parameter":
                return constant([data])
            case "named" | "flushed":
                return operands[0]
            case "case":
                *branches, result = operands
                for at in reversed(range(0, len(branches), 2)):
                    result = add("Where", branches[at], branches[at + 1], result)
                return result
            case "present":
                return add("Not", add("IsNaN", operands[0]))
            case "square":
                return add("Mul", operands[0], operands[0])
            case "cos":  # some runtimes have no cosine of float64
                return add("Sin", add("Add", operands[0], constant(np.pi / 2)))
            case "best":
                return self._best(operands[0], data)
        return add(_OPERATORS[node.operation], *operands)

    def _best(self, scores: str, ids: list[int]) -> str:
        """The scores need not depend on the row, nor on the cluster."""
        n_rows = self.add("Shape", self._recipe.columns[0], end=1)
        shape = self.add("Concat", n_rows, self.constant([len(ids)]), axis=0)
        position = self.add("ArgMin", self.add("Expand", scores, shape), axis=1)
        return self.add("Gather", self.constant(np.array(ids, np.float64)), position)

    def _upright(self, values: str) -> str:
        return self.add("Unsqueeze", values, self.constant([1]))

    def _category(self, column: str, lookup: Lookup) -> str:
        add, constant = self.add, self.constant
        if self.inputs[column].type.tensor_type.elem_type == TensorProto.STRING:
            cases = (str.lower, str.title, str.upper)
            texts = {case(word): at for word, at in lookup.words.items() for case in cases}
            texts |= lookup.texts
            table: dict[str, Any] = {
                "keys_strings": list(texts),
                "values_int64s": list(texts.values()),
            }
            found = add("LabelEncoder", column, default_int64=-1, **table)
            return self._upright(add("Cast", found, to=TensorProto.DOUBLE))
        bits = {float(word): at for word, at in lookup.words.items() if word in ("0", "1")}
        is_finite = add("Less", add("Abs", column), constant(np.inf))
        found = add("Where", is_finite, constant(-1.0), constant(float(lookup.texts.get("", -1))))
        for number, position in (bits | lookup.numbers).items():
            is_it = add("Equal", column, constant(number))
            found = add("Where", is_it, constant(float(position)), found)
        return self._upright(found)


def _is_float(value: Any) -> bool:
    """Whether a float64 holds it exactly."""
    return value is None or (not isinstance(value, str) and abs(value) < 2**53)
