"""Trains the classifier that `comte demo` embeds, and writes it here with the digits that the demo uses.

Needs scikit-learn and onnx. The digits are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by
E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0): 8 x 8 pixels, each from 0 to 16.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

FOLDER = Path(__file__).parent
CALIBRATION = 500
SHOWN = 20


def export(classifier: MLPClassifier) -> onnx.ModelProto:
    nodes, weights, x = [], [], "pixels"
    for index, (matrix, bias) in enumerate(zip(classifier.coefs_, classifier.intercepts_, strict=True)):
        if index > 0:
            nodes.append(helper.make_node("Relu", [x], [x := f"relu{index}"]))
        names = [f"weights{index}", f"bias{index}"]
        weights += [
            numpy_helper.from_array(a.astype(np.float32), n) for a, n in zip([matrix, bias], names, strict=True)
        ]
        nodes.append(helper.make_node("Gemm", [x, *names], [x := f"dense{index}"]))
    nodes[-1].output[0] = "scores"
    pixels = helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, ["batch", 64])
    scores = helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "digits", [pixels], [scores], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(images, labels, test_size=0.2, random_state=0)
    classifier = MLPClassifier((32, 16), alpha=0.1, max_iter=2000, random_state=0).fit(train / 16, train_labels)
    print(f"right on {classifier.score(test / 16, test_labels):.1%} of {len(test)} digits that it was not trained on")

    onnx.save(export(classifier), FOLDER / "digits.onnx")
    for name, array in {
        "calibration": train[:CALIBRATION],
        "images": test[:SHOWN],
        "labels": test_labels[:SHOWN],
    }.items():
        np.save(FOLDER / f"{name}.npy", array.astype(np.uint8))


if __name__ == "__main__":
    main()
