"""A whole estimator: its inputs, its last step and its outputs."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from .._tables import header, is_missing
from . import _models, _trees
from ._transformers import positions, steps_of, transformed
from ._writer import Column, Writer, columns_of


def _steps(estimator: Any) -> list[Any]:
    """The steps in order, out of any searches for parameters and any pipelines."""
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return [inner for step in steps_of(estimator) for inner in _steps(step)]
    return [estimator]


def predictions(estimator: Any, rows: Any) -> list[Any]:
    """What the program must give for these rows: any labels, and then numbers."""
    last = _steps(estimator)[-1]
    if is_classifier(last):
        methods = ["predict", "predict_proba" if hasattr(last, "predict_proba") else "decision_function"]
    else:
        methods = [method for method in ("predict", "transform") if hasattr(last, method)]
    outputs = [getattr(estimator, method)(rows) for method in methods]
    return [np.asarray(output.toarray() if hasattr(output, "toarray") else output) for output in outputs]


def convert(estimator: Any, table: Any, rows: Any, expected: list[Any]) -> tuple[bytes, list[int]]:
    """The estimator as ONNX, and the columns of the table that it takes. `expected` are its `predictions`."""
    writer = Writer()
    *transformers, last = steps = _steps(estimator)
    used = _used_columns(steps[0], table)
    columns = _inputs(writer, table, used)
    for step in transformers:
        columns, rows = transformed(writer, step, columns, rows), step.transform(rows)
    writer.step = type(last).__name__
    if hasattr(last, "predict"):
        outputs = _trees.outputs(writer, last, columns, rows) or _models.outputs(writer, last, columns, rows)
    else:
        outputs = [writer.numbers(transformed(writer, last, columns, rows))]
    if is_classifier(last) and expected[1].ndim == 1:
        # The decision between two classes is the second one's score, which an exported `SVC` lists first.
        place = 0 if isinstance(last, (SVC, NuSVC)) else -1
        outputs[1] = writer.node("Gather", outputs[1], writer.constant([place], np.int64), axis=1)
    second = "probabilities" if hasattr(last, "predict_proba") else "scores" if is_classifier(last) else "distances"
    names = ["label", second] if len(expected) > 1 else ["value"]
    shaped = [
        writer.nodes("Reshape", [output, writer.constant(values.shape[1:], np.int64)], [name])[0]
        for output, values, name in zip(outputs, expected, names, strict=False)
    ]
    return writer.finish(shaped), used


def _used_columns(first: Any, table: Any) -> list[int]:
    """A client need not give the columns of a frame that the first step drops, such as a name or a date."""
    if not (isinstance(first, ColumnTransformer) and header(table)):
        return list(range(table.shape[1]))
    kept = [chosen for _, step, chosen in first.transformers_ if step != "drop"]
    return sorted({position for chosen in kept for position in positions(first, chosen)})


def _inputs(writer: Writer, table: Any, used: list[int]) -> list[Column]:
    """One input for a table of numbers, and otherwise one for each column."""
    names = header(table) or [f"x{place}" for place in range(table.shape[1])]
    kinds = {place: _kind(table, place) for place in used}
    writer.has_empty_cells = any(empty for _, empty in kinds.values())
    is_numeric = not any(is_text for is_text, _ in kinds.values())
    together = iter(columns_of(writer.input("features", len(used)), len(used)) if is_numeric else ())
    columns = [Column("")] * table.shape[1]
    for place, (is_text, empty) in kinds.items():
        own = next(together) if is_numeric else Column(writer.input(names[place], 1, is_text))
        columns[place] = Column(own.tensor, own.index, own.width, is_text, empty[0] if empty else np.nan)
    return columns


def _kind(table: Any, place: int) -> tuple[bool, list[Any]]:
    """Whether a column holds text, and its first empty cell if it has one."""
    if hasattr(table, "tocsr"):
        return False, [np.nan] if np.isnan(table.data).any() else []
    column = table.iloc[:, place] if hasattr(table, "iloc") else table[:, place]
    if column.dtype.kind in "biuf":
        return False, [np.nan] if any(map(is_missing, np.unique(np.asarray(column, float)))) else []
    cells = np.asarray(column, object)
    if column.dtype.kind in "mM":
        raise TypeError(f"column {place} holds dates or durations, and not numbers or text")
    values = [*getattr(column.dtype, "categories", ()), *(cell for cell in cells if not is_missing(cell))]
    is_text = not values or not all(isinstance(value, (Real, np.bool_)) for value in values)
    return is_text, [cell for cell in cells if is_missing(cell)][:1]
