"""The steps before an estimator. Each takes columns and gives columns.

Each also gets some rows as scikit-learn would pass them, whose type decides how it rounds.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import skl2onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from .._tables import is_missing
from ._encoders import ENCODERS, encoded, looked_up
from ._writer import BOOL, DOUBLE, FLOAT, OPSETS, OWN, Column, Writer, columns_of

_FUNCTIONS = {np.abs: "Abs", np.exp: "Exp", np.log: "Log", np.sqrt: "Sqrt", np.tanh: "Tanh"}


def converted(estimator: Any, features: int, element: int) -> Any:
    """What skl2onnx makes of one step."""
    kind = DoubleTensorType if element == DOUBLE else FloatTensorType
    try:
        return skl2onnx.convert_sklearn(estimator, initial_types=[("x", kind([None, features]))], target_opset=OPSETS)
    except skl2onnx.common.exceptions.MissingShapeCalculator as error:
        raise TypeError(f"skl2onnx has no converter for {type(estimator).__name__}, or for a part of it") from error


def steps_of(pipeline: Any) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def positions(transformer: Any, chosen: Any) -> list[int]:
    """The columns that a part of a `ColumnTransformer` has chosen: by name, by place, by a slice or by a mask."""
    names = list(getattr(transformer, "feature_names_in_", ()))
    every = np.arange(transformer.n_features_in_)
    if isinstance(chosen, slice) and (isinstance(chosen.start, str) or isinstance(chosen.stop, str)):
        first = 0 if chosen.start is None else names.index(chosen.start)
        return list(range(first, len(names) if chosen.stop is None else names.index(chosen.stop) + 1))
    if not isinstance(chosen, slice):
        chosen = [names.index(key) if isinstance(key, str) else key for key in np.atleast_1d(chosen).tolist()]
    return [int(place) for place in every[chosen]]


def transformed(writer: Writer, step: Any, columns: list[Column], rows: Any) -> list[Column]:
    writer.step = type(step).__name__
    if step == "passthrough" or (isinstance(step, preprocessing.FunctionTransformer) and step.func is None):
        return columns
    if isinstance(step, Pipeline):
        for inner in steps_of(step):
            columns, rows = transformed(writer, inner, columns, rows), inner.transform(rows)
        return columns
    if isinstance(step, (ColumnTransformer, FeatureUnion)):
        return _side_by_side(writer, step, columns, rows)
    if isinstance(step, ENCODERS):
        return encoded(writer, step, columns, rows)
    if isinstance(step, SimpleImputer):
        return _imputed(writer, step, columns)
    if isinstance(step, preprocessing.KBinsDiscretizer):
        return _binned(writer, step, columns)
    if hasattr(step, "get_support"):
        return [columns[place] for place in step.get_support(indices=True)]
    return _computed(writer, step, columns, rows)


def _side_by_side(writer: Writer, step: Any, columns: list[Column], rows: Any) -> list[Column]:
    if isinstance(step, FeatureUnion):
        parts = [(name, part, list(range(len(columns)))) for name, part in step.transformer_list]
    else:
        parts = [(name, part, positions(step, chosen)) for name, part, chosen in step.transformers_ if part != "drop"]
    joined = []
    for name, part, chosen in parts:
        if part != "drop" and chosen:
            own = transformed(writer, part, [columns[place] for place in chosen], _safe_indexing(rows, chosen, axis=1))
            if (weight := (step.transformer_weights or {}).get(name)) is not None:
                own = columns_of(writer.node("Mul", writer.numbers(own), writer.constant(weight)), len(own))
            joined += own
    return joined


def _imputed(writer: Writer, imputer: Any, columns: list[Column]) -> list[Column]:
    filled, flags = list(columns), list(columns)
    if numeric := [place for place, column in enumerate(columns) if not column.is_text]:
        values = writer.joined([columns[place] for place in numeric])
        empty = _empty_numbers(writer, imputer.missing_values, values)
        result = writer.node("Where", empty, writer.constant(imputer.statistics_[numeric]), values)
        flagged = writer.cast(empty, DOUBLE)
        for index, place in enumerate(numeric):
            filled[place], flags[place] = Column(result, index, len(numeric)), Column(flagged, index, len(numeric))
    for place, column in enumerate(columns):
        if column.is_text:
            mark = imputer.missing_values
            # An imputer of NaN passes over `None`, and the reverse.
            is_filled = not is_missing(mark) or (mark is None) == (column.missing is None)
            flags[place] = looked_up(writer, column, [mark], [float(is_filled)], 0.0)
            fill = writer.constant([str(imputer.statistics_[place])], object)
            result = writer.node("Where", writer.cast(flags[place].tensor, BOOL), fill, writer.joined([column]))
            filled[place] = replace(column, tensor=result)
    # A column that was empty in all the training data is dropped.
    kept = [column for column, fill in zip(filled, imputer.statistics_, strict=True) if not is_missing(fill)]
    return kept + [flags[place] for place in (imputer.indicator_.features_ if imputer.add_indicator else ())]


def _empty_numbers(writer: Writer, mark: Any, values: str) -> str:
    if not is_missing(mark):
        return writer.cast(looked_up(writer, Column(values), [mark], [1.0], 0.0).tensor, BOOL)
    # The server can do without the first, since it never sees NaN. The second must run on the client.
    return writer.node("IsMissing", values, domain=OWN) if writer.has_empty_cells else writer.node("IsNaN", values)


def _binned(writer: Writer, step: Any, columns: list[Column]) -> list[Column]:
    outputs = []
    for column, edges in zip(columns, step.bin_edges_, strict=True):
        value = writer.node("Required", writer.numbers([column]), domain=OWN)
        # For each bin, whether the value is in that or in a later one.
        reached = writer.cast(writer.node("GreaterOrEqual", value, writer.constant([-np.inf, *edges[1:-1]])), DOUBLE)
        if step.encode == "ordinal":
            count = writer.node("ReduceSum", reached, writer.constant([1], np.int64))
            outputs.append(Column(writer.node("Sub", count, writer.constant(1))))
        else:
            passed = writer.cast(writer.node("GreaterOrEqual", value, writer.constant([*edges[1:-1], np.nan])), DOUBLE)
            outputs += columns_of(writer.node("Sub", reached, passed), len(edges) - 1, is_flag=True)
    return outputs


def _scaling(step: Any) -> list[tuple[str, Any]] | None:
    """A scaler's operations as scikit-learn does them, since a tree after it may have a threshold at a result."""
    if isinstance(step, preprocessing.StandardScaler):
        return [("Sub", step.mean_ if step.with_mean else None), ("Div", step.scale_ if step.with_std else None)]
    if isinstance(step, preprocessing.RobustScaler):
        return [("Sub", step.center_), ("Div", step.scale_)]
    if isinstance(step, preprocessing.MaxAbsScaler):
        return [("Div", step.scale_)]
    if isinstance(step, preprocessing.MinMaxScaler):
        return [("Mul", step.scale_), ("Add", step.min_)]
    return None


def _computed(writer: Writer, step: Any, columns: list[Column], rows: Any) -> list[Column]:
    result = step.transform(rows)
    dtypes = list(result.dtypes) if hasattr(result, "dtypes") else [result.dtype]
    dtype, element = (np.float32, FLOAT) if all(own == np.float32 for own in dtypes) else (np.float64, DOUBLE)
    values = writer.cast(writer.numbers(columns), element)
    if (operations := _scaling(step)) is not None:
        for operator, operand in operations:
            values = values if operand is None else writer.node(operator, values, writer.constant(operand, dtype))
        if getattr(step, "clip", False):
            ends = (writer.constant(end, dtype) for end in getattr(step, "feature_range", (-1, 1)))
            values = writer.node("Clip", values, *ends)
    elif isinstance(step, preprocessing.FunctionTransformer):
        if step.func is np.log1p:
            values = writer.node("Log", writer.node("Add", values, writer.constant(1, dtype)))
        elif step.func in _FUNCTIONS:
            values = writer.node(_FUNCTIONS[step.func], values)
        else:
            raise TypeError(f"its FunctionTransformer calls {getattr(step.func, '__name__', 'a function')}")
    else:
        values = _exported(writer, step, values, len(columns), element)
    return columns_of(writer.cast(values, DOUBLE), result.shape[1])


def _exported(writer: Writer, step: Any, values: str, features: int, element: int) -> str:
    try:
        model = converted(step, features, element)
    except RuntimeError:
        # Some of skl2onnx's converters know only floats.
        model, values = converted(step, features, FLOAT), writer.cast(values, FLOAT)
    return writer.inline(model, values)[-1]
