"""An ONNX model under construction, and the columns of the tables in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ML = "ai.onnx.ml"
# The importer's own operators.
OWN = "comte"
OPSETS = {"": 18, ML: 3}

FLOAT: int = TensorProto.FLOAT
DOUBLE: int = TensorProto.DOUBLE
BOOL: int = TensorProto.BOOL


@dataclass(frozen=True)
class Column:
    """One column of a tensor of doubles or of text, which has one row.

    Attributes:
        missing: What stands in an empty cell. scikit-learn tells `None` from NaN.
        is_flag: Whether it can only be 0 or 1.
    """

    tensor: str
    index: int = 0
    width: int = 1
    is_text: bool = False
    missing: Any = np.nan
    is_flag: bool = False


def columns_of(tensor: str, width: int, is_flag: bool = False) -> list[Column]:
    return [Column(tensor, index, width, is_flag=is_flag) for index in range(width)]


def doubles(values: Any) -> Any:
    """An attribute that keeps all 64 bits."""
    return numpy_helper.from_array(np.asarray(values, np.float64))


def labels(classifier: Any, integers: str) -> dict[str, Any]:
    """The attribute that lists its classes. Operators differ in its name for integers."""
    classes = classifier.classes_.tolist()
    return {"classlabels_strings": classes} if isinstance(classes[0], str) else {integers: list(map(int, classes))}


class Writer:
    """Adds nodes one by one.

    Attributes:
        step: The name that they get, for messages and for the list of what is shared.
        has_empty_cells: Whether the calibration rows have any.
    """

    def __init__(self) -> None:
        self.step = ""
        self.has_empty_cells = False
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._names: set[str] = set()

    def _fresh(self, name: str) -> str:
        name = f"{name} ({len(self._names)})" if name in self._names else name
        self._names.add(name)
        return name

    def input(self, name: str, width: int, is_text: bool = False) -> str:
        name = self._fresh(name)
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.STRING if is_text else DOUBLE, [1, width]))
        return name

    def constant(self, values: Any, dtype: Any = np.float64) -> str:
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name := self._fresh("constant")))
        return name

    def nodes(self, operator: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: Any) -> list[str]:
        names = [self._fresh(name) for name in outputs]
        self._nodes.append(helper.make_node(operator, inputs, names, self.step, **attributes))
        return names

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.nodes(operator, inputs, [f"the result of {self.step}"], **attributes)[0]

    def cast(self, tensor: str, to: int) -> str:
        return self.node("Cast", tensor, to=to)

    def joined(self, columns: Sequence[Column]) -> str:
        """A tensor of these columns."""
        parts = []
        for tensor, neighbours in groupby(columns, lambda column: column.tensor):
            run = list(neighbours)
            indices = [column.index for column in run]
            is_whole = indices == list(range(run[0].width))
            parts.append(tensor if is_whole else self.node("Gather", tensor, self.constant(indices, np.int64), axis=1))
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=1)

    def numbers(self, columns: Sequence[Column]) -> str:
        """The same for a step that computes."""
        if texts := [column.tensor for column in columns if column.is_text]:
            raise TypeError(f"{self.step} is given the text in {texts[0]!r}, with no encoder")
        return self.joined(columns)

    def inline(self, model: Any, argument: str) -> list[str]:
        """Adds the nodes of a model with one input, and returns its outputs."""
        graph = onnx.compose.add_prefix_graph(model.graph, self._fresh(f"{self.step}/"), rename_nodes=False)
        self._nodes.append(helper.make_node("Identity", [argument], [graph.input[0].name]))
        for node in graph.node:
            node.name = self.step
        self._nodes.extend(graph.node)
        self._constants.extend(graph.initializer)
        return [output.name for output in graph.output]

    def finish(self, outputs: Sequence[str]) -> bytes:
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "pipeline", self._inputs, results, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return bytes(helper.make_model(graph, opset_imports=opsets).SerializeToString())
