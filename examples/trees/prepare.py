"""Fits one-hot encoding and XGBoost on the Adult census table, and writes the pipeline as an ONNX file."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import skl2onnx
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

COLUMNS = ["age", "workclass", "fnlwgt", "education", "education_num", "marital_status", "occupation", "relationship"]
COLUMNS += ["race", "sex", "capital_gain", "capital_loss", "hours_per_week", "native_country"]
LABEL = "high_income"
# The file of UCI's that each table comes from, the lines above its data, and the rows that are taken.
SOURCES = {"train.csv": ("adult.data", 0, 10_000), "test.csv": ("adult.test", 1, 2_000)}


def write_tables(source: Path, data: Path) -> None:
    """Writes the first rows of UCI's two files, with a header, and with empty cells for their question marks."""
    (data / "adult").mkdir(parents=True, exist_ok=True)
    for name, (original, skipped, rows) in SOURCES.items():
        table = pd.read_csv(
            source / original,
            names=[*COLUMNS, LABEL],
            skiprows=skipped,
            nrows=rows,
            skipinitialspace=True,
            na_values="?",
        )
        table[LABEL] = table[LABEL].str.startswith(">").astype(int)
        table.to_csv(data / "adult" / name, index=False)


def write_model(data: Path) -> None:
    """Writes the pipeline, and the probability that it gives each test row."""
    train, test = (pd.read_csv(data / "adult" / name) for name in SOURCES)
    text = [name for name in COLUMNS if not pd.api.types.is_numeric_dtype(train[name])]
    # XGBoost takes the zeros of a sparse matrix for missing values, which an ONNX file would not record.
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    pipeline = make_pipeline(
        make_column_transformer((encoder, text), remainder="passthrough"),
        XGBClassifier(n_estimators=100, max_depth=6, random_state=0),
    ).fit(train[COLUMNS], train[LABEL])

    skl2onnx.update_registered_converter(
        XGBClassifier,
        "XGBClassifier",
        calculate_linear_classifier_output_shapes,
        convert_xgboost,
        options={"nocl": [True, False], "zipmap": [True, False]},
    )
    inputs = [(name, (StringTensorType if name in text else FloatTensorType)([None, 1])) for name in COLUMNS]
    model = skl2onnx.convert_sklearn(pipeline, initial_types=inputs, target_opset={"": 18, "ai.onnx.ml": 3})
    (data / "trees").mkdir(exist_ok=True)
    (data / "trees/trees.onnx").write_bytes(model.SerializeToString())
    np.save(data / "trees/probabilities.npy", pipeline.predict_proba(test[COLUMNS])[:, 1])
    print(f"wrote {data / 'trees'}; the pipeline is right on {pipeline.score(test[COLUMNS], test[LABEL]):.1%}")


def main() -> None:
    """Reads the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder to write to")
    parser.add_argument("--uci", type=Path, help="a folder with adult.data and adult.test, if DATA has no adult/ yet")
    arguments = parser.parse_args()
    if arguments.uci is not None:
        write_tables(arguments.uci, arguments.data)
    elif not all((arguments.data / "adult" / name).is_file() for name in SOURCES):
        parser.error(f"{arguments.data / 'adult'} lacks train.csv or test.csv; give --uci to make them")
    write_model(arguments.data)


if __name__ == "__main__":
    main()
