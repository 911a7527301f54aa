"""Random programs with awkward bounds, tried at awkward inputs against NumPy.

`python random_programs.py COUNT [FIRST]` prints how that many fare, with bounds and calibrated.
"""

import sys
import warnings
from collections import Counter

import numpy as np

import comte
from support import session

BOUNDS = [(-1, 1), (0, 1), (0, 120), (-100, 100), (0, 1e5), (0.01, 0.1), (999, 1001), (-1e-3, 1e-3), (-5, 0.25), (1, 7)]
SHAPES = [(1,), (3,), (8,), (17,), (4, 3), (2, 5), (40,), (9, 2)]

# A result counts as silently wrong beyond so many times its stated error, with bounds and calibrated.
FACTORS = {False: 1, True: 10}


class Ambiguous(Exception):
    """NumPy's own answer rests on a rounding error."""


def compare(operation, a, b):
    if not isinstance(a, comte.Traced) and ((a != b) & np.isclose(a, b, rtol=1e-11, atol=1e-14)).any():
        raise Ambiguous
    return operation(a, b)


def operation(rng, size, bounds):
    """A function of the last value and of the input, and the rough size of its result."""
    weights, pick = rng.uniform(-1, 1, (40, 3)), rng.integers(22)
    threshold = float(rng.choice([0, bounds[0], bounds[1], np.mean(bounds), np.round(size / 3)]))
    test = [np.greater, np.greater_equal, np.less, np.less_equal][rng.integers(4)]
    steepness = rng.choice([0.5, 3, 10]) / size
    return [
        (lambda y, x: y + y[::-1] * 0.7, 2 * size),
        (lambda y, x: y * y, size**2),
        (lambda y, x: y * np.roll(y, 1), size**2),
        (lambda y, x: y.sum(0, keepdims=True), 4 * size),
        (lambda y, x: y - y.mean(), size),
        (lambda y, x: y.var(-1, keepdims=True), size**2),
        (lambda y, x: y @ weights[: y.shape[-1]], size),
        (lambda y, x: np.cumsum(y, -1), 4 * size),
        (lambda y, x: y * x.mean(), size * np.abs(bounds).max()),
        (lambda y, x: np.tanh(y * steepness), 1),
        (lambda y, x: comte.sigmoid((y - threshold) * steepness), 1),
        (lambda y, x: np.exp(-((y * steepness) ** 2)), 1),
        (lambda y, x: np.log1p((y / size) ** 2), 1),
        (lambda y, x: y / (size + y * y / size), 1),
        (lambda y, x: np.linalg.norm(y, axis=-1, keepdims=True), 2 * size),
        (lambda y, x: np.maximum(y, threshold), size + abs(threshold)),
        (lambda y, x: np.abs(y - threshold), size + abs(threshold)),
        (lambda y, x: np.minimum(y, y[::-1]), size),
        (lambda y, x: y[..., :3].max(-1, keepdims=True), size),
        (lambda y, x: compare(test, y, threshold) * 1.0, 1),
        (lambda y, x: np.where(compare(test, y, threshold), y, -size), size),
        (lambda y, x: compare(test, y, y[::-1]).sum(-1, keepdims=True), 3),
    ][pick]


class Case:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.shape = SHAPES[rng.integers(len(SHAPES))]
        self.bounds = BOUNDS[rng.integers(len(BOUNDS))]
        self.step = 1 if rng.random() < 0.3 and self.bounds in ((0, 1), (0, 120), (-100, 100), (1, 7)) else None
        self.steps, size = [], float(np.abs(self.bounds).max())
        for _ in range(rng.integers(1, 5)):
            step, size = operation(rng, size, self.bounds)
            self.steps.append(step)

    def body(self, x):
        y = x
        for step in self.steps:
            y = step(y, x)
        return y

    def accepted(self, x):
        return np.clip(np.round(x) if self.step else x, *self.bounds)

    def typical(self, count):
        low, high = self.bounds
        return self.accepted(self.rng.normal((low + high) / 2, (high - low) / 10, (count, *self.shape)))

    def awkward(self):
        """Zeros, corners, ties, spikes and equal values, and some uniform ones."""
        rng, (low, high), ones = self.rng, self.bounds, np.ones(self.shape)
        spike = np.arange(ones.size).reshape(self.shape) == rng.integers(ones.size)
        inputs = [0 * ones, low * ones, high * ones, (low + high) / 2 * ones, rng.uniform(low, high) * ones]
        inputs += [rng.choice(self.bounds, self.shape), rng.choice([0, low, high, (low + high) / 2], self.shape)]
        inputs += [spike * high, spike * low, np.where(spike, low, high)]
        return [self.accepted(x) for x in [*inputs, *rng.uniform(low, high, (2, *self.shape))]]

    def program(self, is_calibrated):
        declared = comte.Tensor(self.shape, None if is_calibrated else self.bounds, self.step)
        return comte.function(x=declared)(self.body).compile(
            self.typical(200) if is_calibrated else None, insecure_ring=8
        )


def outcome(run, x, body, tolerance):
    try:
        expected = body(x)
    except Ambiguous:
        return "ambiguous"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = run(x)
        except comte.RangeError:
            return "raised"
    return "warned" if caught else "right" if np.abs(found - expected).max() <= tolerance else "wrong"


def outcomes(seed, is_calibrated):
    """How one program fares, by the kind of input and the way that it is run."""
    case = Case(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", comte.AccuracyWarning)
        try:
            program = case.program(is_calibrated)
        except (comte.ParameterError, comte.RangeError):
            return Counter({("program", "refused"): 1})
    client, server = session(program)
    ways = {"simulated": program.simulate, "encrypted": lambda x: client.decrypt(server.run(client.encrypt(x)))}
    inputs = {"awkward": case.awkward()}
    if is_calibrated:
        low, high = program.client_spec().inputs[0].bounds
        inputs = {"typical": case.typical(8), "awkward": [np.clip(x, low, high) for x in inputs["awkward"]]}
    tolerance = FACTORS[is_calibrated] * program.report.expected_error
    counts = Counter({("program", "compiled"): 1})
    for way, run in ways.items():
        for kind, arrays in inputs.items():
            counts.update((f"{kind}, {way}", outcome(run, x, case.body, tolerance)) for x in arrays)
    return counts


def tally(seeds, is_calibrated):
    counts = Counter()
    for seed in seeds:
        counts += (own := outcomes(seed, is_calibrated))
        if notable := {key: count for key, count in own.items() if key[1] in ("wrong", "refused")}:
            print(f"seed {seed}: {notable}", flush=True)
    return counts


if __name__ == "__main__":
    count, first = [*map(int, sys.argv[1:]), 0][:2]
    for is_calibrated in (False, True):
        print("calibrated" if is_calibrated else "with bounds")
        for (runs, result), number in sorted(tally(range(first, first + count), is_calibrated).items()):
            print(f"  {runs}: {number} {result}")
