"""Last steps other than trees. skl2onnx writes them, except where another form suits encryption far better."""

import copy
from typing import Any

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, NuSVC

from ._transformers import converted
from ._writer import FLOAT, ML, OWN, Column, Writer, labels

# A class that never has some category gives its flag a variance near 1e-9, and so a penalty that would drown the other
# terms in noise. A penalty of a million rules the class out just as well, and cancels between such classes as before.
_LEAST_FLAG_VARIANCE = 5e-7

# A column lies far from zero if its mean is so many times its deviation.
_FAR = 8.0


def outputs(writer: Writer, estimator: Any, columns: list[Column], rows: Any) -> list[str]:
    if isinstance(estimator, GaussianNB):
        return _gaussians(writer, estimator, columns)
    estimator, numbers = _centred(writer, estimator, writer.numbers(columns), rows)
    features = writer.node("Required", writer.cast(numbers, FLOAT), domain=OWN)
    members = estimator.estimators_ if isinstance(estimator, OneVsRestClassifier) else [estimator]
    if all(_is_logistic(member, against_rest=member is not estimator) for member in members):
        return _against_the_rest(writer, estimator, members, features)
    has_pairs = isinstance(estimator, (SVC, NuSVC)) and len(estimator.classes_) > 2
    if not has_pairs or hasattr(estimator, "predict_proba") or estimator.decision_function_shape == "ovo":
        return writer.inline(converted(estimator, len(columns), FLOAT), features)
    # The client counts the votes of the pairs of classes, which would take the server many comparisons.
    by_pairs = copy.copy(estimator)
    by_pairs.decision_function_shape = "ovo"
    label, pairs = writer.inline(converted(by_pairs, len(columns), FLOAT), features)
    return [label, writer.node("Decisions", pairs, domain=OWN)]


def _centred(writer: Writer, estimator: Any, numbers: str, rows: Any) -> tuple[Any, str]:
    """The same linear model or k-means, on columns that are moved to zero in doubles if they lie far from it.

    Such columns, as of dates or latitudes, would lose their digits to weights of 32 bits.
    """
    is_linear = {"coef_", "intercept_"} <= set(vars(estimator)) and hasattr(estimator.coef_, "dot")
    if hasattr(rows, "tocsr") or not (is_linear or isinstance(estimator, (KMeans, MiniBatchKMeans))):
        return estimator, numbers
    table = np.asarray(rows, float)
    centres = np.where(np.abs(table.mean(0)) > _FAR * table.std(0), table.mean(0), 0.0)
    if not centres.any():
        return estimator, numbers
    moved = copy.copy(estimator)
    if is_linear:
        moved.intercept_ = estimator.intercept_ + estimator.coef_.dot(centres)
    else:
        moved.cluster_centers_ = estimator.cluster_centers_ - centres
    return moved, writer.node("Sub", numbers, writer.constant(centres))


def _is_logistic(member: Any, against_rest: bool) -> bool:
    """Whether it gives each class the sigmoid of a linear score. Alone, `LogisticRegression` takes a softmax."""
    if isinstance(member, SGDClassifier):
        return bool(member.loss == "log_loss")
    return against_rest and isinstance(member, LogisticRegression)


def _against_the_rest(writer: Writer, estimator: Any, members: list[Any], features: str) -> list[str]:
    """skl2onnx would leave the sigmoids, and the division by their sum, to the server."""
    label, sigmoids = writer.nodes(
        "LinearClassifier",
        [features],
        ["class", "sigmoids"],
        domain=ML,
        coefficients=np.concatenate([member.coef_.ravel() for member in members]).tolist(),
        intercepts=np.concatenate([np.resize(member.intercept_, len(member.coef_)) for member in members]).tolist(),
        post_transform="LOGISTIC",
        **labels(estimator, "classlabels_ints"),
    )
    return [label, writer.node("Normalizer", sigmoids, domain=ML, norm="L1")]


def _gaussians(writer: Writer, estimator: Any, columns: list[Column]) -> list[str]:
    """One linear layer on the features and their squares."""
    means, variances = estimator.theta_, estimator.var_
    is_flag = np.array([column.is_flag for column in columns])
    widths = np.where(is_flag, np.maximum(variances, _LEAST_FLAG_VARIANCE), variances)
    weights = np.hstack([means / widths, -0.5 / widths]).T
    bias = np.log(estimator.class_prior_) - 0.5 * (np.log(2 * np.pi * variances) + means**2 / widths).sum(1)
    features = writer.numbers(columns)
    terms = writer.node("Concat", features, writer.node("Mul", features, features), axis=1)
    # What all the classes share does not move their probabilities.
    weights, bias = weights - weights.mean(1, keepdims=True), bias - bias.mean()
    scores = writer.node("Gemm", terms, writer.constant(weights), writer.constant(bias))
    ((attribute, classes),) = labels(estimator, "classlabels_int64s").items()
    names = writer.constant(classes, object if isinstance(classes[0], str) else np.int64)
    label = writer.node("Gather", names, writer.node("ArgMax", scores, axis=1))
    return [label, writer.node("ZipMap", writer.node("Softmax", scores), domain=ML, **{attribute: classes})]
