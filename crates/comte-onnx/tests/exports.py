"""Writes the small models in exports/ with real exporters, each with an input and what onnxruntime makes of it.

Usage: python exports.py torch|keras|sklearn. Each needs onnx and onnxruntime; then torch and onnxscript, or
tensorflow and tf2onnx, or scikit-learn and skl2onnx.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

FOLDER = Path(__file__).parent / "exports"
random = np.random.default_rng(0)


def describe(value):
    if isinstance(value, list):  # ZipMap's dictionaries
        value = np.array([list(row.values()) for row in value])
    return {"shape": value.shape, "values": [str(element) for element in value.flat]}


def save(name, model, shape):
    # Stack traces and the like are most of a small model's bytes.
    for part in [model, model.graph, *model.graph.node, *model.graph.initializer, *model.graph.input]:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    model.graph.ClearField("value_info")
    x = random.normal(size=shape).astype(np.float32)
    outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {model.graph.input[0].name: x})
    onnx.save(model, FOLDER / f"{name}.onnx")
    case = {"input": describe(x), "outputs": [describe(output) for output in outputs], "tolerance": 1e-4}
    (FOLDER / f"{name}.json").write_text(json.dumps(case) + "\n")


def export_torch():
    import torch
    from torch import nn
    from torch.nn import functional

    class Vision(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2d(4))
            self.depthwise = nn.Sequential(nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=4), nn.SiLU())
            self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 4, 1), nn.Hardsigmoid())
            self.head = nn.Sequential(nn.Dropout(), nn.Linear(32, 3), nn.LogSoftmax(1))

        def forward(self, x):
            x = functional.max_pool2d(functional.relu6(self.stem(x)), 3, 2, 1)
            x = x + self.depthwise(x) * self.gate(x)
            x = torch.cat([functional.avg_pool2d(x, 2), functional.pad(x[:, :2, ::2, ::2], (0, 0, 0, 0, 1, 1))], 1)
            return self.head(x.view(x.size(0), -1))

    class Sequence(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = nn.Sequential(nn.Conv1d(2, 4, 3, stride=2), nn.GroupNorm(2, 4), nn.PReLU(4))
            self.block = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True)
            self.head = nn.Linear(2, 1)

        def forward(self, x):
            a, b = self.block(self.embed(x).transpose(1, 2)).mean(1).chunk(2, dim=-1)
            return torch.sigmoid(self.head(functional.gelu(a, approximate="tanh") * functional.elu(b) ** 2)).squeeze(1)

    def decoder():
        up = [nn.ConvTranspose2d(2, 4, 3, 2, 1, 1), nn.InstanceNorm2d(4), nn.LeakyReLU(), nn.PixelShuffle(2)]
        return nn.Sequential(*up, nn.AvgPool2d(2), nn.Upsample(scale_factor=2, mode="bilinear"), nn.Tanh())

    torch.manual_seed(0)
    for name, make, shape in [
        ("vision", Vision, (2, 8, 8)),
        ("sequence", Sequence, (2, 7)),
        ("decoder", decoder, (2, 2, 2)),
    ]:
        module, x = make().eval(), torch.zeros(2, *shape)
        old = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "opset_version": 14}
        new = {"dynamo": True, "dynamic_shapes": ({0: torch.export.Dim("batch")},)}
        for exporter, options in [("torchscript", old), ("dynamo", new)]:
            with tempfile.TemporaryDirectory() as scratch:
                torch.onnx.export(module, (x,), f"{scratch}/model.onnx", **options)
                save(f"{exporter}_{name}", onnx.load(f"{scratch}/model.onnx"), (1, *shape))


def export_keras():
    import keras
    import tensorflow as tf
    import tf2onnx
    from keras import layers

    keras.utils.set_random_seed(0)
    vision = [
        layers.Rescaling(0.5, 0.1),
        layers.Conv2D(4, 3, strides=2, padding="same", activation="relu"),
        layers.BatchNormalization(),
        layers.ZeroPadding2D(),
        layers.SeparableConv2D(4, 3, activation="swish"),
        layers.MaxPooling2D(),
        layers.AveragePooling2D(2, 1, "same"),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(3, activation="softmax"),
    ]
    sequence = [
        layers.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="softplus"),
        layers.MaxPooling1D(),
        layers.LayerNormalization(),
        layers.Dense(4, activation="selu"),
        layers.GlobalAveragePooling1D(),
        layers.Dense(1, activation="sigmoid"),
    ]
    for name, stack, shape in [("vision", vision, (8, 8, 2)), ("sequence", sequence, (8, 2))]:
        model = keras.Sequential([keras.Input(shape), *stack])
        signature = [tf.TensorSpec((None, *shape), name="x")]
        exported, _ = tf2onnx.convert.from_function(tf.function(model), signature)
        save(f"tf2onnx_{name}", exported, (1, *shape))


def export_sklearn():
    from skl2onnx import to_onnx
    from sklearn import decomposition, impute, linear_model, neural_network, preprocessing, svm
    from sklearn.pipeline import make_pipeline

    x = random.normal(size=(60, 4)).astype(np.float32)
    two, three = (x[:, 0] > 0) * 5 + 3, np.array(["ash", "elm", "oak"])[x[:, :3].argmax(1)]
    small = {"hidden_layer_sizes": (4,), "random_state": 0}
    models = {
        "logistic_binary": (
            [impute.SimpleImputer(), preprocessing.StandardScaler(), linear_model.LogisticRegression()],
            two,
        ),
        "logistic_named": ([preprocessing.MinMaxScaler(), linear_model.LogisticRegression()], three),
        "linear_svm": ([svm.LinearSVC()], three),
        "ridge": ([preprocessing.PolynomialFeatures(), linear_model.Ridge()], x[:, :2] ** 2),
        "mlp_binary": ([preprocessing.Normalizer(), neural_network.MLPClassifier(**small)], two),
        "mlp_named": ([decomposition.PCA(3), neural_network.MLPClassifier(activation="tanh", **small)], three),
        "mlp_regressor": ([preprocessing.MaxAbsScaler(), neural_network.MLPRegressor(**small)], x[:, 0]),
    }
    for name, (steps, y) in models.items():
        save(f"skl2onnx_{name}", to_onnx((make_pipeline(*steps) if steps[1:] else steps[0]).fit(x, y), x[:1]), (1, 4))


if __name__ == "__main__":
    {"torch": export_torch, "keras": export_keras, "sklearn": export_sklearn}[sys.argv[1]]()
