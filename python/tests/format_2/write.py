"""Writes the fixtures of format 2 that need Python's libraries, with what those libraries compute.

A fixture that exists is left alone. Run it from `python/tests`: `python -m format_2.write`.
"""

import json

import numpy as np
import pandas as pd
import torch
from sklearn import cluster, ensemble, linear_model, naive_bayes, svm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from torch import nn

import comte
from format_2 import EXPECTED, FIXTURES, seeded_client
from support import compiled, uniform


def traced(body, shape, x, **options):
    return compiled(body, shape, **options), [x], body(x)


def fitted(model, *methods):
    points = uniform((60, 2))
    model.fit(points, (points[:, 0] > -0.3).astype(int) + (points[:, 0] > 0.3))
    program = comte.from_sklearn(model, calibrate=points, insecure_ring=7, target_error=1e-3)
    return program, [points[0]], tuple(getattr(model, method)(points[:1])[0] for method in methods)


def alarms():
    def body(x):
        return np.tanh(3 * x) + (x > 0.25)

    return traced(body, 4, uniform(4, 1), bounds=None, calibrate=uniform((50, 4)))


def grid():
    def count(ages):
        return (ages >= 65).sum(), np.argsort(ages), np.argmax(ages)

    ages = np.array([70, 64, 65, 3])
    return comte.function(ages=comte.Tensor(4, (0, 120), step=1))(count).compile(insecure_ring=7), [ages], count(ages)


class Squares(nn.Conv2d):
    def forward(self, x):
        for _ in range(3):
            x = super().forward(x) ** 2
        return x.mean((2, 3)).log_softmax(1)


def masks():
    """Bootstraps that mask, and weights that expand on use."""
    module, images = Squares(16, 16, 3, padding=1), torch.randint(5, (20, 16, 7, 7)) / 4
    options = dict(calibrate=images, insecure_ring=9, max_depth=2, target_error=1e-2)
    limit = comte.from_torch(module, **options).report.memory_bytes - 1
    return comte.from_torch(module, memory_limit=limit, **options), [images[:1]], module(images[:1])


class Tokens(nn.Embedding):
    def forward(self, tokens):
        return (super().forward(tokens) ** 2)[torch.arange(1), tokens.argmax(1)].softmax(1)


def tokens():
    module, sentences = Tokens(9, 4), torch.randint(9, (20, 5))
    program = comte.from_torch(module, calibrate=sentences, client_steps=True, insecure_ring=7)
    return program, [sentences[:1]], module(sentences[:1])


def forest():
    frame = pd.DataFrame({"age": np.arange(40.0), "town": ["Aix", "Brest"] * 20})
    columns = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(columns, ensemble.RandomForestClassifier(3, max_depth=2, random_state=0))
    model.fit(frame, 2 + 3 * ((frame.age > 20) & (frame.town == "Aix")))
    program = comte.from_sklearn(model, calibrate=frame, client_steps=True, insecure_ring=8)
    return program, [frame.iloc[30].to_dict()], (model.predict(frame)[30], model.predict_proba(frame)[30])


CASES = {
    "alarms": alarms,
    "grid": grid,
    "power": lambda: traced(lambda x: x**16, 4, np.array([0.9, -1, 0, 0.5]), max_depth=2, master_keys=True),
    "masks": masks,
    "tokens": tokens,
    "forest": forest,
    "votes": lambda: fitted(svm.SVC(kernel="linear"), "predict", "decision_function"),
    "pairs": lambda: fitted(svm.SVC(kernel="linear", probability=True, random_state=0), "predict", "predict_proba"),
    "rests": lambda: fitted(
        linear_model.SGDClassifier("log_loss", alpha=0.1, random_state=0), "predict", "predict_proba"
    ),
    "bayes": lambda: fitted(naive_bayes.GaussianNB(), "predict", "predict_proba"),
    "means": lambda: fitted(cluster.KMeans(3, random_state=0), "predict", "transform"),
}


def write_chain():
    """One program whose output is another's input."""
    first = compiled(lambda x: x * x, spare_levels=1)
    first.save(FIXTURES / "leader.comte")
    compiled(lambda x: x * x, bounds=None, insecure_ring=None, inputs_from={"x": first}).save(
        FIXTURES / "follower.comte"
    )


def write_diagonals():
    product = comte.function(a=comte.Tensor((1 << 14, 4), (-1, 1)), b=comte.Tensor(4, (-1, 1)))(lambda a, b: a @ b)
    product.compile(insecure_ring=10).save(FIXTURES / "diagonals.comte")


def write_master_keys():
    """Those of a program that bootstraps."""
    seeded_client(comte.Program.load(FIXTURES / "power.comte")).save_master_keys(FIXTURES / "power.master")


def listed(values):
    return [value.tolist() if hasattr(value, "tolist") else value for value in values]


def main():
    expected = json.loads(EXPECTED.read_text()) if EXPECTED.exists() else {}
    for name in sorted(CASES.keys() - expected.keys()):
        torch.manual_seed(0)
        program, inputs, outputs = CASES[name]()
        program.save(FIXTURES / f"{name}.comte")
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        expected[name] = {"inputs": listed(inputs), "outputs": listed(outputs)}
    EXPECTED.write_text(json.dumps(expected) + "\n")
    others = {"follower.comte": write_chain, "diagonals.comte": write_diagonals, "power.master": write_master_keys}
    for last_file, write in others.items():
        if not (FIXTURES / last_file).exists():
            write()


if __name__ == "__main__":
    main()
