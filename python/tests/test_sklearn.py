"""Programs from scikit-learn's pipelines, against their own predictions."""

import json
import runpy
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import cluster, ensemble, linear_model, naive_bayes, preprocessing, svm, tree
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, RobustScaler, StandardScaler

import comte
from support import ROOT, assert_close, command, python_blocks, refused, run_encrypted, script

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn", "ignore:::lightgbm")

ROWS = 120
NUMBERS, TEXTS = ["age", "income ($)"], ["town", "job"]


def people(seed=0):
    """A frame with text, empty cells, a category, a truth value and a date."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, ROWS),
            "town": rng.choice(["Aix", "Brest", "Caen", " Dijon"], ROWS, p=[0.45, 0.3, 0.2, 0.05]),
            "income ($)": rng.lognormal(10, 0.5, ROWS).round(2),
            "job": pd.Categorical(rng.choice(["baker", "clerk", "NA"], ROWS)),
            "owns": rng.random(ROWS) < 0.4,
            "seen": pd.date_range("2020-01-01", periods=ROWS),
        }
    )
    frame.loc[::7, "income ($)"] = np.nan
    frame.loc[::11, "town"] = np.nan
    return frame


FRAME = people()
VALUE = FRAME["age"] / 20 + (FRAME["town"] == "Aix") - FRAME["income ($)"].fillna(9e4) / 3e4 + FRAME["owns"]
TWO = (VALUE > VALUE.median()).astype(int)
THREE = pd.qcut(VALUE, 3, labels=False)
NAMED = np.array(["low", "middle", "top"])[THREE]

ARRAY = np.random.default_rng(1).normal(size=(ROWS, 3)).round(1)
SUM = ARRAY @ [1, -1, 0.5]
SIGN, THIRD = (SUM > 0).astype(int), np.digitize(SUM, [-0.7, 0.7])


def prepared(encoder=None, scaler=None):
    return make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), scaler or StandardScaler()), NUMBERS),
        (
            make_pipeline(SimpleImputer(strategy="most_frequent"), encoder or OneHotEncoder(handle_unknown="ignore")),
            TEXTS,
        ),
        ("passthrough", ["owns"]),
    )


def from_sklearn(estimator, rows, **options):
    return comte.from_sklearn(estimator, rows, **{"client_steps": True, "insecure_ring": 10} | options)


def assert_predicts(program, estimator, rows, tolerance):
    found = program.simulate_many(rows)
    if not isinstance(found, tuple):
        return assert_close(found, estimator.predict(rows), tolerance)
    method = next(name for name in ("predict_proba", "decision_function", "transform") if hasattr(estimator, name))
    expected = getattr(estimator, method)(rows)
    assert_close(found[1], expected, tolerance)
    # An exact tie must go the library's way, but not one that its own rounding has broken.
    lead = np.diff(np.sort(expected)[:, -2:]).ravel() if method == "predict_proba" else np.ones(len(expected))
    decided = (lead == 0) | (lead > 1e-6)
    assert found[0][decided].tolist() == estimator.predict(rows)[decided].tolist()


def test_the_manuals_pipeline_runs_at_full_security_and_says_what_it_shares():
    pipeline = make_pipeline(prepared(), linear_model.LogisticRegression()).fit(FRAME, NAMED)
    exec(python_blocks("docs/tables.md")[0], names := {"pipeline": pipeline, "frame": FRAME})
    assert names["label"] == pipeline.predict(FRAME)[0] and names["program"].report.security_bits == 128
    assert_close(names["probabilities"], pipeline.predict_proba(FRAME)[0], 1e-3)
    shared = ('the categories of "town", "job", with their codes', "6 numbers in SimpleImputer, StandardScaler")
    assert names["program"].report.shared == shared and f"shared      {shared[0]}" in str(names["program"])
    with refused(comte.UnsupportedError, "client_steps=True (--client-steps) to have each client take those steps"):
        comte.from_sklearn(pipeline, FRAME)
    with refused(comte.UnsupportedError, f"That shares {shared[0]}; {shared[1]}"):
        comte.from_sklearn(pipeline, FRAME)


@pytest.mark.parametrize(
    "last, target, tolerance",
    [
        (linear_model.Ridge(), VALUE, 1e-3),
        (linear_model.LogisticRegression(), TWO.astype(bool), 1e-3),
        (linear_model.SGDClassifier(loss="log_loss", random_state=0), TWO, 1e-2),
        (linear_model.SGDClassifier(loss="log_loss", alpha=0.01, random_state=0), NAMED, 1e-2),
        (OneVsRestClassifier(linear_model.LogisticRegression()), THREE, 1e-3),
        (linear_model.RidgeClassifier(), TWO, 1e-3),
        (linear_model.PoissonRegressor(), VALUE - VALUE.min(), 1e-2),
        (MLPClassifier(8, "tanh", solver="lbfgs", max_iter=10, random_state=0), TWO, 1e-2),
        (MLPRegressor(hidden_layer_sizes=8, solver="lbfgs", max_iter=10, random_state=0), VALUE, 0.05),
        (svm.LinearSVC(), NAMED, 1e-3),
        (svm.SVC(), TWO, 1e-2),
        (svm.SVC(kernel="linear"), NAMED, 1e-2),
        (svm.SVC(kernel="poly", probability=True, random_state=0), THREE, 1e-2),
        (svm.SVC(probability=True, random_state=0), TWO, 1e-2),
        (svm.SVR(), VALUE, 1e-2),
        (naive_bayes.GaussianNB(), NAMED, 1e-2),
        (naive_bayes.BernoulliNB(), TWO, 1e-2),
        (cluster.KMeans(3, random_state=0), None, 1e-2),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_a_last_step_gives_its_own_predictions(last, target, tolerance):
    pipeline = make_pipeline(prepared(), last).fit(FRAME, target)
    assert_predicts(from_sklearn(pipeline, FRAME), pipeline, FRAME[:40], tolerance)


def awkward(frame):
    """Rows at the thresholds that training can give, a hair to either side, far outside, and with more empty cells."""
    rows = pd.concat([frame] * 4, ignore_index=True)
    known = np.sort(frame["income ($)"].dropna().to_numpy())
    edges = np.resize(np.concatenate([known, (known[1:] + known[:-1]) / 2]), len(rows))
    nudged = [edges, np.nextafter(edges, 0), np.nextafter(edges, np.inf), edges * (1 + 1e-7), edges * 1e25, -edges]
    rows["income ($)"] = np.choose(np.arange(len(rows)) % 7, [*nudged, np.nan])
    rows["age"] = np.where(
        rows.index % 5, rows["age"] + rows.index % 2 / 2, np.resize([0, -0.0, -1e30, np.nan], len(rows))
    )
    return rows


FEW = {"n_estimators": 4, "max_depth": 4, "random_state": 0}
LIGHT = FEW | {"verbose": -1, "min_child_samples": 3, "min_data_per_group": 3, "n_jobs": 1}
HISTOGRAM = {"max_iter": 4, "min_samples_leaf": 3, "max_depth": 4}


@pytest.mark.parametrize(
    "last, target",
    [
        (tree.DecisionTreeClassifier(max_depth=3, random_state=0), NAMED),
        (ensemble.RandomForestClassifier(4, random_state=0), TWO),
        (ensemble.ExtraTreesRegressor(**FEW), VALUE),
        (ensemble.HistGradientBoostingClassifier(**HISTOGRAM), NAMED),
        (ensemble.HistGradientBoostingRegressor(loss="poisson", **HISTOGRAM), VALUE - VALUE.min()),
        (xgboost.XGBClassifier(n_jobs=1, **FEW), TWO),
        (xgboost.XGBClassifier(objective="multi:softmax", n_jobs=1, **FEW), THREE),
        (xgboost.XGBRegressor(booster="dart", rate_drop=0.5, n_jobs=1, **FEW), np.c_[VALUE, TWO]),
        (xgboost.XGBRFClassifier(n_jobs=1, **FEW), THREE),
        (lightgbm.LGBMClassifier(**LIGHT), NAMED),
        (lightgbm.LGBMRegressor(zero_as_missing=True, **LIGHT), VALUE),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_trees_decide_as_their_library_does_at_ties_far_away_and_on_missing_values(last, target):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((StandardScaler(), NUMBERS[1:]), (encoder, TEXTS), ("passthrough", ["age"]))
    pipeline = make_pipeline(columns, last).fit(FRAME, target)
    assert_predicts(from_sklearn(pipeline, FRAME[:3]), pipeline, awkward(FRAME), 1e-3)


@pytest.mark.parametrize(
    "last",
    [
        ensemble.HistGradientBoostingRegressor(**HISTOGRAM),
        xgboost.XGBRegressor(enable_categorical=True, max_cat_to_onehot=1, n_jobs=1, **FEW),
        lightgbm.LGBMRegressor(max_cat_to_onehot=1, cat_smooth=1, **LIGHT),
    ],
    ids=lambda value: type(value).__name__,
)
def test_boosted_trees_take_a_frames_categories_as_they_are(last):
    frame = FRAME.drop(columns="seen").astype({"town": "category"})
    reordered = frame.assign(job=frame["job"].cat.reorder_categories(["clerk", "NA", "baker"]))
    assert_predicts(from_sklearn(last.fit(frame, VALUE), reordered), last, awkward(frame), 1e-3)


def test_xgboost_takes_the_zeros_of_a_sparse_matrix_for_missing_values():
    columns = make_column_transformer((OneHotEncoder(), TEXTS), ("passthrough", NUMBERS), sparse_threshold=1)
    pipeline = make_pipeline(columns, xgboost.XGBClassifier(n_jobs=1, **FEW)).fit(FRAME, TWO)
    program = from_sklearn(pipeline, FRAME)
    assert_predicts(program, pipeline, awkward(FRAME), 1e-3)
    assert "but no threshold" in program.report.shared[-1] and program.report.bootstraps == 0
    label, probabilities = run_encrypted(program, FRAME.iloc[0])
    assert_close(probabilities, pipeline.predict_proba(FRAME)[0], 1e-3)
    assert label == pipeline.predict(FRAME)[0]


@pytest.mark.parametrize(
    "columns",
    [
        prepared(OneHotEncoder(drop="first"), MinMaxScaler(clip=True)),
        prepared(OneHotEncoder(min_frequency=20, handle_unknown="infrequent_if_exist"), RobustScaler()),
        prepared(OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)),
        prepared(preprocessing.TargetEncoder()).set_params(transformer_weights={"passthrough": 2}),
        make_column_transformer(
            (OneHotEncoder(drop="if_binary", sparse_output=False), ["owns", "town"]),
            (OrdinalEncoder(), make_column_selector(dtype_include="category")),
            (make_pipeline(SimpleImputer(add_indicator=True), preprocessing.MaxAbsScaler()), [2]),
            ("drop", "seen"),
            remainder=preprocessing.FunctionTransformer(np.log1p),
        ).set_output(transform="pandas"),
        make_pipeline(prepared(), make_union(PCA(2), SelectKBest(k=2)), preprocessing.PolynomialFeatures()),
        make_column_transformer((preprocessing.KBinsDiscretizer(3, strategy="uniform"), ["age"])),
    ],
)
def test_transformers_keep_their_settings(columns):
    search = GridSearchCV(make_pipeline(columns, linear_model.Ridge()), {"ridge__alpha": [1]}, cv=2).fit(FRAME, VALUE)
    assert_predicts(from_sklearn(search, FRAME), search, FRAME, 1e-2)


@pytest.mark.parametrize(
    "estimator, rows, target, client_steps",
    [
        (make_pipeline(SimpleImputer(), MinMaxScaler(), naive_bayes.MultinomialNB()), ARRAY, THIRD, False),
        (naive_bayes.CategoricalNB(), np.abs(ARRAY).astype(int), SIGN, True),
        (ensemble.GradientBoostingClassifier(**FEW), ARRAY, THIRD, True),
        (make_pipeline(StandardScaler(), xgboost.XGBRegressor(n_jobs=1, **FEW)), ARRAY.astype("f"), SUM, True),
        (make_pipeline(PCA(2), tree.DecisionTreeRegressor(max_depth=3)), ARRAY, np.c_[SUM, SIGN], True),
    ],
)
def test_an_estimator_may_take_arrays(estimator, rows, target, client_steps):
    program = from_sklearn(estimator.fit(rows, target), rows, client_steps=client_steps)
    assert_predicts(program, estimator, rows, 1e-3)
    assert bool(program.report.shared) == client_steps
    if isinstance(estimator, naive_bayes.CategoricalNB):
        assert not any("numbers" in phrase for phrase in program.report.shared)


@pytest.fixture(scope="module")
def strict():
    columns = make_column_transformer((OneHotEncoder(), ["job", "town"]), ("passthrough", ["age"]))
    pipeline = make_pipeline(columns, linear_model.LinearRegression()).fit(FRAME, VALUE)
    return pipeline, from_sklearn(pipeline, FRAME)


def test_a_row_may_be_a_frame_a_series_a_dict_or_a_list_and_needs_only_the_columns_that_are_used(strict):
    pipeline, program = strict
    row = FRAME.iloc[11]
    assert [(port.name, port.is_text) for port in program.client_spec().inputs] == [("age", 0), ("town", 1), ("job", 1)]
    cells = {"job": row["job"], "town": None, "age": row["age"]}
    for given in (row, row[::-1], FRAME[11:12], cells, [row["age"], pd.NA, row["job"]]):
        assert_close(program.simulate(given), pipeline.predict(FRAME)[11], 1e-3)
    assert_close(program.simulate(**cells), pipeline.predict(FRAME)[11], 1e-3)
    batched = from_sklearn(pipeline, FRAME, batch=4)
    assert_close(run_encrypted(batched, FRAME[8:12]), pipeline.predict(FRAME)[8:12], 1e-3)


def test_a_client_needs_only_the_client_part_and_numpy(strict):
    pipeline, program = strict
    program.client_spec().save("model.client")
    script("""
        import sys, comte
        client = comte.Client(comte.ClientSpec.load("model.client"))
        client.encrypt(age=30, town="Aix", job="clerk")
        assert not {"onnx", "pandas", "sklearn", "torch"} & set(sys.modules)
    """)
    assert comte.Program.from_bytes(program.to_bytes()).report == program.report


@pytest.mark.parametrize(
    "change, words",
    [
        ({"town": "Lyon"}, 'input "town": "Lyon" is not a category that the model knows'),
        ({"job": None}, 'input "job": a missing value is not a category'),
        ({"age": None}, 'a value is missing in input "age", and the model does not fill it in'),
        ({"age": "old"}, "input 'age' holds the text 'old'"),
    ],
)
def test_a_bad_cell_is_named(strict, change, words):
    with refused(comte.InputError, words):
        strict[1].simulate({"age": 30, "town": "Aix", "job": "clerk"} | change)


def test_trees_refuse_a_missing_value_if_their_library_does():
    program = from_sklearn(ensemble.GradientBoostingRegressor(**FEW).fit(ARRAY, SUM), ARRAY)
    with refused(comte.InputError, 'a value is missing in input "features"'):
        program.simulate([0, np.nan, 0])


@pytest.mark.parametrize("last", [linear_model.LogisticRegression(), ensemble.RandomForestClassifier(**FEW)])
def test_the_command_runs_an_exported_pipeline_on_a_table_with_text_and_empty_cells(last):
    frame = FRAME[[*NUMBERS, *TEXTS]].astype({"job": str}).fillna({"town": "Aix"})
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS), (OneHotEncoder(), TEXTS)
    )
    pipeline = make_pipeline(columns, last).fit(frame, NAMED)
    inputs = [(name, (StringTensorType if name in TEXTS else FloatTensorType)([None, 1])) for name in frame]
    Path("model.onnx").write_bytes(convert_sklearn(pipeline, initial_types=inputs).SerializeToString())
    frame.assign(label=NAMED).to_csv("train.csv")
    frame.iloc[:4, ::-1].to_csv("rows.csv", sep=";", decimal=",", index=False)
    for line in [
        "compile model.onnx --calibrate train.csv --client-steps --insecure-ring 10 -o model.comte",
        "keygen model.client -o keys",
        "encrypt model.client rows.csv --key keys/secret.key -o input.ct",
        "run model.comte input.ct --keys keys/eval.keys -o output.ct --device cpu",
        "decrypt model.client output.ct --key keys/secret.key -o output.npy",
    ]:
        command(*line.split())
    assert_close(np.load("output.npy"), pipeline.predict_proba(frame[:4]), 1e-3)
    assert 'the categories of "town", "job"' in command("inspect", "model.client")


def test_the_benchmark_runs_what_its_example_prepares_and_gives_no_figure_for_wrong_results():
    example = runpy.run_path(str(ROOT / "examples/trees/prepare.py"))
    table = pd.DataFrame(0, FRAME.index, example["COLUMNS"]).assign(age=FRAME["age"], race=FRAME["town"])
    Path("data/adult").mkdir(parents=True)
    for name in ("train", "test"):
        table.assign(high_income=(FRAME["age"] > 40) * 1).to_csv(f"data/adult/{name}.csv", index=False)
    example["write_model"](Path("data"))
    line = "bench trees --data data --device cpu --limit 1 --json".split()
    assert json.loads(command(*line))["worst_error"] < 1e-3
    np.save("data/trees/probabilities.npy", np.full(ROWS, 0.5))
    with pytest.raises(AssertionError, match="row 0 is off by"):
        command(*line)


def test_what_cannot_be_compiled_is_refused(strict):
    with refused(comte.InputError, "the frame lacks ['town']"):
        strict[1].simulate(FRAME.drop(columns="town").iloc[0])
    with refused(comte.InputError, "Ridge fails on the calibration rows"):
        comte.from_sklearn(linear_model.Ridge(), ARRAY)
    with refused(comte.InputError, "not a scikit-learn estimator"):
        comte.from_sklearn("model.pkl", ARRAY)
    with refused(comte.UnsupportedError, "its FunctionTransformer calls cbrt"):
        root = preprocessing.FunctionTransformer(np.cbrt)
        comte.from_sklearn(make_pipeline(root, linear_model.Ridge()).fit(ARRAY, SUM), ARRAY)
    with refused(comte.UnsupportedError, "cannot run encrypted"):
        comte.from_sklearn(KNeighborsClassifier().fit(ARRAY, SIGN), ARRAY)
    with refused(comte.UnsupportedError, "does not convert exactly"):
        from_sklearn(lightgbm.LGBMRegressor(linear_tree=True, **LIGHT).fit(ARRAY, SUM), ARRAY)
    with refused(comte.UnsupportedError, "That shares 2 numbers in SimpleImputer"):
        comte.from_sklearn(make_pipeline(SimpleImputer(), linear_model.Ridge()).fit(FRAME[NUMBERS], VALUE), FRAME)


@pytest.mark.parametrize(
    ("last", "far"), [(linear_model.LinearRegression(), 1.7e5), (cluster.KMeans(3, random_state=0), -122.4)]
)
def test_columns_far_from_zero_keep_their_digits(last, far):
    rows = ARRAY / 4 + [48.8, far, 0]
    found = comte.from_sklearn(last.fit(rows, SUM), rows, insecure_ring=8).simulate_many(rows)
    if isinstance(found, tuple):
        assert_close(found[1], np.linalg.norm(rows[:, None] - last.cluster_centers_, axis=2), 1e-4)
    else:
        assert_close(found, last.predict(rows), 1e-4)


def test_a_row_of_numbers_may_be_a_dict():
    frame = pd.DataFrame(ARRAY, columns=["a", "b", "c"])
    model = linear_model.LinearRegression().fit(frame, SUM)
    program = comte.from_sklearn(model, frame, insecure_ring=8)
    assert_close(program.simulate({"c": 1.0, "a": 0.5, "b": -1.0, "name": "x"}), 2.0, 1e-4)


def test_a_value_far_outside_the_calibration_is_refused_by_its_column():
    steps = make_column_transformer((OneHotEncoder(), ["job"]), (StandardScaler(), ["age"]))
    pipeline = make_pipeline(steps, linear_model.LogisticRegression()).fit(FRAME, TWO)
    program = comte.from_sklearn(pipeline, FRAME, client_steps=True, insecure_ring=8)
    with refused(comte.RangeError, 'input "age" holds 999, which is far outside the calibration'):
        program.simulate({"job": "baker", "age": 999})
