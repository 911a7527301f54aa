"""Programs from scikit-learn estimators and pipelines.

A pipeline is written as one ONNX model. skl2onnx converts most of its steps. Those that it or onnxmltools would not
convert exactly are written here: encoders and imputers of text, scalers in doubles, and boosted trees, for their
categories and thresholds. The result is then checked against the estimator's own predictions.
"""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native
from .._arguments import unpack
from .._compiling import Options, choices, compiled
from .._errors import Error, InputError, ParameterError, UnsupportedError
from .._exporting import first_line
from .._importing import require
from .._ports import many_samples, ports, results
from .._program import Program
from .._tables import header, is_frame

if TYPE_CHECKING:
    from typing_extensions import Unpack

# The calibration rows on which the conversion is checked.
_CHECKED_ROWS = 100

# What a converted model may be off by, as a share of its largest output. Its weights have 32 bits, and LIBSVM's
# probabilities come from an iteration that stops at 0.005.
_TOLERANCE = 5e-3

# The default error in the scores behind probabilities, and the last resort. A probability moves by up to half of it.
_SCORE_ERROR = 0.02
_LARGEST_SCORE_ERROR = 0.1

# Scores that nearly tie may give another label.
_LEAST_SAME_LABELS = 0.9


def from_sklearn(estimator: Any, calibrate: Any, *, client_steps: bool = False, **options: Unpack[Options]) -> Program:
    """Compiles a fitted scikit-learn estimator or pipeline, which may end in a model of XGBoost's or LightGBM's.

    The program takes one row. A classifier gives its label, and what `predict_proba` gives, or lacking that,
    `decision_function`. A regressor gives its value. K-means gives the cluster, and the distance from each.

    Args:
        estimator: It is not changed. The `sklearn` extra installs what converts it.
        calibrate: Typical rows, as the estimator takes them: a frame, which may have text and empty cells, or an
            array. They set the ranges, which the program reveals, so they should not be secret.
        client_steps: Lets the client take the first steps, where they need plain values. Encoders, the filling in of
            empty cells, and all trees need it. Every client then gets those steps, which `Report.shared` lists.
        **options: See `Options`.

    Raises:
        UnsupportedError: A step cannot be converted exactly, or the model needs `client_steps`.
    """
    require("sklearn", "sklearn", "skl2onnx", "onnx")
    from . import _pipeline

    choices(options)
    if not hasattr(estimator, "get_params") or isinstance(estimator, type):
        raise InputError(
            f"{type(estimator).__name__} is not a scikit-learn estimator; give a fitted one, or a pipeline"
        )
    name = type(estimator).__name__
    table = _table(estimator, calibrate)
    rows = _spread(table)
    with warnings.catch_warnings():
        # They concern the converters' own future, and the rows with which the encoders are tried.
        warnings.simplefilter("ignore")
        try:
            expected = _pipeline.predictions(estimator, rows)
        except Exception as error:
            raise InputError(
                f"{name} fails on the calibration rows ({first_line(error)}); give a fitted estimator, and rows like "
                "those that it was fitted on"
            ) from error
        try:
            onnx, used = _pipeline.convert(estimator, table, rows, expected)
        except Error:
            raise
        except Exception as error:
            raise UnsupportedError(f"{name} cannot be converted ({first_line(error)}); replace that step") from error
    model = _native.import_module(name, onnx, bool(client_steps))
    if header(table):
        table, rows = table.iloc[:, used], rows.iloc[:, used]
    _check(name, model, rows, expected)
    program = compiled(model, table, options)
    has_odds = program.client_spec().outputs[-1].name == "probabilities"
    if not has_odds or options.get("target_error") is not None or program.report.expected_error <= _SCORE_ERROR:
        return program
    try:
        return compiled(model, table, {**options, "target_error": _SCORE_ERROR})
    except ParameterError:
        return compiled(model, table, {**options, "target_error": _LARGEST_SCORE_ERROR})


def _table(estimator: Any, calibrate: Any) -> Any:
    """A frame with the columns that the estimator was fitted on, in that order; or else an array."""
    names = list(getattr(estimator, "feature_names_in_", ()))
    if is_frame(calibrate):
        table = calibrate[names] if names and set(names) <= set(header(calibrate)) else calibrate
    elif hasattr(calibrate, "tocsr"):
        table = calibrate.tocsr()
    else:
        table = np.asarray(calibrate)
        table = np.asarray(calibrate, object) if table.dtype.kind in "SU" else table
    if len(table.shape) != 2 or 0 in table.shape:
        raise InputError(f"calibrate has shape {table.shape}; give a frame or an array with a row for each sample")
    return table


def _spread(table: Any) -> Any:
    step = -(-table.shape[0] // _CHECKED_ROWS)
    return table.iloc[::step] if hasattr(table, "iloc") else table[::step]


def _check(name: str, model: _native.Model, rows: Any, expected: list[Any]) -> None:
    """Converters pass over some settings in silence, so a model must give its estimator's results."""
    exact = [map(unpack, model.evaluate(row)) for row in many_samples(ports(model.inputs()), (), ((rows,), {}))]
    found = results(ports(model.outputs()), [np.stack(output) for output in zip(*exact, strict=True)])
    *labels, values = found if isinstance(found, tuple) else (found,)
    error = np.abs(values - expected[-1]).max()
    same = [np.mean(label == expected[0].astype(label.dtype)) for label in labels]
    if not error <= _TOLERANCE * np.abs(expected[-1]).max() or min(same, default=1) < _LEAST_SAME_LABELS:
        raise UnsupportedError(
            f"{name} does not convert exactly: on the calibration rows, its results are off by up to {error:.2g} or "
            "its labels differ; use default settings for its objective, its output and its missing values"
        )
