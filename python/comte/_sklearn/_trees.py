"""Trees and their ensembles, with each library's own rules for ties, missing values and categories.

| library | compares | goes left if | a missing value |
| --- | --- | --- | --- |
| scikit-learn's trees and forests | floats | x <= t | follows each node's `missing_go_to_left` |
| its histogram boosting | doubles | x <= t | the same |
| XGBoost | floats | x < t | follows each node's default; so does a zero in a sparse matrix |
| LightGBM | doubles | x <= t | follows the default, or counts as zero where training saw none |
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import is_classifier

from ._encoders import encoded, looked_up
from ._transformers import converted
from ._writer import FLOAT, ML, Column, Writer, doubles, labels

_FORESTS = (
    tree.DecisionTreeClassifier,
    tree.DecisionTreeRegressor,
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_HISTOGRAMS = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)

# What makes a regressor's prediction of the sum of its trees, by its objective.
_LINKS = {"poisson": "Exp", "gamma": "Exp", "tweedie": "Exp", "logistic": "Sigmoid", "cross_entropy": "Sigmoid"}


def outputs(writer: Writer, estimator: Any, columns: list[Column], rows: Any) -> list[str] | None:
    """Those of an estimator that is one of these kinds."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(estimator).__mro__}
    if isinstance(estimator, _FORESTS):
        return _forest(writer, estimator, columns)
    if isinstance(estimator, _HISTOGRAMS):
        return _histograms(writer, estimator, columns, rows)
    if "xgboost" in libraries:
        return _xgboost(writer, estimator, columns, rows)
    if "lightgbm" in libraries:
        return _lightgbm(writer, estimator, columns, rows)
    return None


def _attributes(model: Any) -> dict[str, Any]:
    """Those of a converted model's ensemble, which can be changed in place."""
    (node,) = (node for node in model.graph.node if node.op_type.startswith("TreeEnsemble"))
    return {attribute.name: attribute for attribute in node.attribute}


def _forest(writer: Writer, estimator: Any, columns: list[Column]) -> list[str]:
    model = converted(estimator, len(columns), FLOAT)
    # skl2onnx sends every missing value to the right.
    lists = _attributes(model)
    lefts = [member.tree_.missing_go_to_left for member in getattr(estimator, "estimators_", [estimator])]
    nodes = zip(lists["nodes_treeids"].ints, lists["nodes_nodeids"].ints, strict=True)
    lists["nodes_missing_value_tracks_true"].ints[:] = [int(lefts[member][node]) for member, node in nodes]
    return writer.inline(model, writer.cast(writer.numbers(columns), FLOAT))


def _coded(writer: Writer, columns: list[Column], rows: Any, trained: Any, unknown: float | None) -> list[Column]:
    """The columns, with codes for those of pandas' type `category`. `trained` lists their categories, if known."""
    dtypes = list(getattr(rows, "dtypes", ()))
    places = [place for place, dtype in enumerate(dtypes) if hasattr(dtype, "categories")]
    columns = list(columns)
    for place, keys in zip(places, trained or [dtypes[place].categories for place in places], strict=True):
        columns[place] = looked_up(writer, columns[place], [*keys, None], [*range(len(keys)), np.nan], unknown)
    return columns


class _Ensemble:
    """The lists of an ONNX ensemble whose thresholds are doubles. A tree's root is added first."""

    def __init__(self) -> None:
        self._nodes: dict[str, list[Any]] = defaultdict(list)
        self._leaves: dict[str, list[Any]] = defaultdict(list)
        self.tree = 0

    def _node(self, node: int, mode: str, feature: int, value: float, children: Sequence[int], missing: bool) -> None:
        fields = dict(treeids=self.tree, nodeids=node, modes=mode, featureids=int(feature), values=value)
        fields |= dict(truenodeids=children[0], falsenodeids=children[1], missing_value_tracks_true=int(missing))
        for name, field in fields.items():
            self._nodes[f"nodes_{name}"].append(field)

    def leaf(self, node: int, target: int, weight: float) -> None:
        self._node(node, "LEAF", 0, 0.0, (0, 0), False)
        for name, field in dict(treeids=self.tree, nodeids=node, ids=target, weights=float(weight)).items():
            self._leaves[name].append(field)

    def spare(self) -> int:
        """A name for a node that the library's tree does not have. It is new after each node that is added."""
        return -1 - len(self._nodes["nodes_nodeids"])

    def at_most(self, node: int, feature: int, threshold: float, children: Sequence[int], missing_left: bool) -> None:
        self._node(node, "BRANCH_LEQ", feature, threshold, children, missing_left)

    def below(self, node: int, feature: int, threshold: float, children: Sequence[int], missing_left: bool) -> None:
        self._node(node, "BRANCH_LT", feature, threshold, children, missing_left)

    def among(
        self, node: int, feature: int, values: Sequence[int], children: Sequence[int], missing_left: bool
    ) -> None:
        """A chain of tests for equality, all of which lead to the left child."""
        for index, value in enumerate(values):
            following = children[1] if index == len(values) - 1 else self.spare()
            self._node(node, "BRANCH_EQ", feature, value, (children[0], following), missing_left)
            node = following

    def write(self, writer: Writer, estimator: Any, features: str, base: Any, objective: str) -> list[str]:
        lists = {**self._nodes, "base_values_as_tensor": doubles(base)}
        lists["nodes_values_as_tensor"] = doubles(lists.pop("nodes_values"))
        prefix = "class" if is_classifier(estimator) else "target"
        lists |= {f"{prefix}_{name}": values for name, values in self._leaves.items()}
        if not is_classifier(estimator):
            value = writer.node("TreeEnsembleRegressor", features, domain=ML, n_targets=len(base), **lists)
            return [writer.node(_LINKS[objective], value) if objective in _LINKS else value]
        lists |= labels(estimator, "classlabels_int64s")
        lists["post_transform"] = "SOFTMAX" if len(base) > 1 and objective != "multiclassova" else "LOGISTIC"
        return writer.nodes("TreeEnsembleClassifier", [features], ["class", "shares"], domain=ML, **lists)


def _histograms(writer: Writer, estimator: Any, columns: list[Column], rows: Any) -> list[str]:
    if estimator.is_categorical_ is not None:
        # The trees see the codes of the categorical columns first, and then the others.
        chosen = np.flatnonzero(estimator.is_categorical_)
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        categories = rows.iloc[:, chosen] if hasattr(rows, "iloc") else rows[:, chosen]
        others = [column for place, column in enumerate(columns) if place not in chosen]
        columns = encoded(writer, encoder, [columns[place] for place in chosen], categories) + others
    trees = _Ensemble()
    for target, predictor in (pair for iteration in estimator._predictors for pair in enumerate(iteration)):
        for index, node in enumerate(predictor.nodes):
            feature, missing_left = node["feature_idx"], node["missing_go_to_left"]
            children = int(node["left"]), int(node["right"])
            if node["is_leaf"]:
                trees.leaf(index, target, node["value"])
            elif node["is_categorical"]:
                bits = predictor.raw_left_cat_bitsets[node["bitset_idx"]].astype("<u4").view(np.uint8)
                codes = np.flatnonzero(np.unpackbits(bits, bitorder="little")).tolist()
                trees.among(index, feature, codes or [-1], children, missing_left)
            else:
                trees.at_most(index, feature, node["num_threshold"], children, missing_left)
        trees.tree += 1
    return trees.write(
        writer, estimator, writer.numbers(columns), estimator._baseline_prediction.ravel(), estimator.loss
    )


def _xgboost(writer: Writer, estimator: Any, columns: list[Column], rows: Any) -> list[str]:
    import xgboost

    booster = estimator.get_booster()
    booster = booster[: booster.best_iteration + 1] if hasattr(booster, "best_iteration") else booster
    learner = json.loads(booster.save_raw("json"))["learner"]
    boosting = learner["gradient_booster"]
    model = boosting.get("gbtree", boosting)["model"]
    if "trees" not in model or any(int(member["tree_param"]["size_leaf_vector"]) > 1 for member in model["trees"]):
        raise TypeError("its booster is not made of trees with a number in each leaf")
    features = writer.cast(writer.numbers(_coded(writer, columns, rows, _xgboost_categories(model), None)), FLOAT)
    for mark in {float(estimator.missing), *([0.0] if hasattr(rows, "tocsr") else [])}:
        if not np.isnan(mark):
            replacing = {"replaced_value_float": mark, "imputed_value_floats": [np.nan]}
            features = writer.node("Imputer", features, domain=ML, **replacing)
    # How the base is stored depends on the version and the objective, so it is found from a row of missing values.
    empty = xgboost.DMatrix(np.full((1, len(columns)), np.nan))
    base = booster.predict(empty, output_margin=True, validate_features=False).ravel().astype(np.float64)
    trees = _Ensemble()
    for number, (member, target) in enumerate(zip(model["trees"], model["tree_info"], strict=True)):
        trees.tree = number
        factor = boosting["weight_drop"][trees.tree] if "weight_drop" in boosting else 1.0
        base[target] -= _xgboost_tree(trees, member, target, factor)
    return trees.write(writer, estimator, features, base, learner["objective"]["name"].partition(":")[2])


def _xgboost_categories(model: dict[str, Any]) -> list[list[Any]] | None:
    """Those of each categorical column. Versions before 3.1 store none, and text beyond ASCII is cut short."""
    columns = [column for column in model.get("cats", {}).get("enc", ()) if column["values"]]
    if any("offsets" in column and min(column["values"]) < 0 for column in columns):
        return None
    return [
        [bytes(column["values"][start:end]).decode() for start, end in pairwise(column["offsets"])]
        if "offsets" in column
        else column["values"]
        for column in columns
    ]


def _xgboost_tree(trees: _Ensemble, member: dict[str, Any], target: int, factor: float) -> float:
    """Adds a tree, and returns what it gives a row of missing values."""
    values = np.array(member["split_conditions"], np.float32).tolist()
    spans = zip(member["categories_nodes"], member["categories_segments"], member["categories_sizes"], strict=True)
    sets = {node: member["categories"][start : start + size] for node, start, size in spans}
    nodes, missing = [0], 0
    for node in nodes:
        left, right = member["left_children"][node], member["right_children"][node]
        feature, missing_left = member["split_indices"][node], bool(member["default_left"][node])
        if left < 0:
            trees.leaf(node, target, factor * values[node])
            continue
        if node in sets:
            trees.among(node, feature, sets[node] or [-1], (right, left), not missing_left)
        else:
            trees.below(node, feature, values[node], (left, right), missing_left)
        nodes += [left, right]
        if node == missing:
            missing = left if missing_left else right
    return float(factor * values[missing])


def _lightgbm(writer: Writer, estimator: Any, columns: list[Column], rows: Any) -> list[str]:
    model = estimator.booster_.dump_model()
    features = writer.numbers(_coded(writer, columns, rows, model["pandas_categorical"], np.nan))
    objective, *settings = model.get("objective", "custom").split()
    targets = model["num_tree_per_iteration"]
    factor = float(dict(setting.partition(":")[::2] for setting in settings).get("sigmoid", 1))
    factor /= len(model["tree_info"]) // targets if model["average_output"] else 1
    trees = _Ensemble()
    for number, member in enumerate(model["tree_info"]):
        trees.tree = number
        nodes = [member["tree_structure"]]
        for index, node in enumerate(nodes):
            if "leaf_value" in node:
                trees.leaf(index, trees.tree % targets, factor * node["leaf_value"])
            else:
                _lightgbm_split(trees, index, node, (len(nodes), len(nodes) + 1))
                nodes += [node["left_child"], node["right_child"]]
    return trees.write(writer, estimator, features, [0] * targets, objective)


def _lightgbm_split(trees: _Ensemble, index: int, node: dict[str, Any], children: tuple[int, int]) -> None:
    feature, threshold, default_left = node["split_feature"], node["threshold"], node["default_left"]
    if node["decision_type"] == "==":
        trees.among(index, feature, [int(code) for code in str(threshold).split("||")], children, False)
    elif node["missing_type"] == "Zero":
        others = trees.spare()
        trees.among(index, feature, [0], (children[0 if default_left else 1], others), True)
        trees.at_most(others, feature, threshold, children, default_left)
    else:
        trees.at_most(
            index, feature, threshold, children, default_left if node["missing_type"] == "NaN" else threshold >= 0
        )
