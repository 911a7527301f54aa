"""Traced functions give NumPy's results under encryption, or say why they cannot."""

import collections
import math

import numpy as np
import pytest
import scipy.special

import comte
from support import assert_close, compiled, refused, run_encrypted, uniform

# No two elements are close, and none is near a threshold below, so that every comparison is decided.
X = np.array([[0.9, -0.35, 0.15, -0.8], [-0.6, 0.45, -0.1, 0.7], [0.3, -0.95, 0.6, -0.2]])
NAMES = {"np": np, "comte": comte, "special": scipy.special, "math": math, "w": uniform((4, 2)), "v": uniform(4, 1)}
NAMES["kernel"] = uniform((2, 1, 2, 2), 2)

ARITHMETIC = """
    x + v; v - x; -x * 3 / v; x * x - x; x**3; +x; x ** np.array([0, 1, 2, 3]); np.square(x); x * 0 + 1
    x @ w; w.T @ x.T; x @ v; x @ x.T; np.dot(x, w); np.dot(x, 2.0); x.dot(v); np.inner(x, v); np.outer(x[0], v)
    np.vdot(x, x); np.tensordot(x, w, 1); np.tensordot(x, x, ([0], [0])); np.polyval([1, -2, 3], x)
    np.einsum("ij,jk", x, w); np.einsum("ij,ij->j", x, x); np.einsum("ii", x[:, :3]); np.einsum("...j,j,jk", x, v, w)
    np.einsum("ij,kj->kij", x, x); np.einsum("ji", x); np.einsum("ij,ij->i", x, x[:1]); np.einsum("j,kj->", v, x)
    np.sum(x); np.sum(x + 1, 1); x.sum((0, 1), keepdims=True); x.mean(axis=0); x.var(-1, ddof=1); x.prod(0)
    np.average(x, 1, [1, 2, 3, 4]); np.average(x); x.cumsum(0); np.cumsum(x); np.diff(x, 2); x.trace(1)
    np.convolve(x[0], [1, 2]); np.convolve(x[0], [1, 2], "same"); np.convolve([1, 2, 3], x[0], "valid")
    x[1]; x[-1, 2]; x[::-1, 1:3]; x[..., None]; x[[0, 0, 2]]; x[:, v > 0]; sum(x); x.T; x.reshape(2, -1); x.flatten()
    x.reshape((4, 3), order="F"); np.roll(x, 1); np.roll(x, -1, 0); np.flip(x); np.tile(x, 2); np.repeat(x, 2, 0)
    np.split(x, 2, 1)[1]; np.broadcast_to(x[0], (2, 4)); np.take(x, [5, 1]); np.tril(x); np.triu(x, 1); x.astype("f8")
    np.concatenate([x, v[None]]); np.concatenate([x, x], None); np.stack([x, -x], -1); np.hstack([x, x])
    np.vstack([v, x]); np.column_stack([x[0], v]); np.pad(x, 1, constant_values=2); np.pad(x, (0, 2), "reflect")
    x + np.ones_like(x) + np.zeros_like(x) + np.size(x) + np.ndim(x) + len(x)
    comte.conv(x[None, None], kernel, padding=1, stride=2); comte.average_pool(x[None], 2)
"""
SMOOTH = """
    np.exp(x); np.log(x + 2); np.tanh(x); np.sin(x); np.cos(x); np.arctan(x); np.sinh(x); np.cosh(x); np.arcsinh(x)
    np.sqrt(x + 2); 1 / (x + 2); x / (x + 3); 2**x; np.expm1(x); np.log1p(x / 2); np.log2(x + 2); np.log10(x + 2)
    np.logaddexp(x, v); np.hypot(x, 1); special.expit(x); special.erf(x); np.linalg.norm(x + 3, axis=1)
    comte.sigmoid(x); comte.gelu(x); comte.silu(x); comte.softplus(x); comte.softmax(x); comte.elementwise(math.tan, x)
"""
KINKED = """
    np.maximum(x, 0); np.minimum(x, x[::-1] + 0.07); abs(x); np.clip(x, -0.5, 0.5); x.clip(min=0); x.clip(v - 1, v)
    x.max(1); np.min(x); np.sort(x); np.median(x, 0); np.linalg.norm(x, 1, 0); comte.relu(x); comte.leaky_relu(x, 0.1)
    comte.max_pool(x[None, None], 2); np.sign(x); x > 0; x <= 0.5; np.where(x < 0, v, x); np.where(v > 0, x, 1)
    (x > -0.5) & (x < 0.5); (x < -0.5) | (x > 0.5); ~(x > 0) ^ (x > 0.5); (x > 0) + (x > 0.5); (x > 0).sum()
"""


def cases(text, tolerance):
    return [(case.strip(), tolerance) for line in text.strip().splitlines() for case in line.split(";")]


def function_of(expression):
    return eval(f"lambda x: {expression}", NAMES)


@pytest.mark.parametrize("expression, tolerance", cases(ARITHMETIC, 1e-4) + cases(SMOOTH, 1e-4) + cases(KINKED, 2e-2))
def test_an_expression_gives_numpys_result(expression, tolerance):
    body = function_of(expression)
    program = compiled(body, X.shape, target_error=tolerance, resolution=0.05)
    assert_close(program.simulate(X), body(X), tolerance)
    assert_close(run_encrypted(program, X), body(X), tolerance)


def test_the_functions_that_numpy_lacks_are_exact_on_plain_values():
    phi = scipy.special.ndtr(X)
    assert_close(comte.sigmoid(X), scipy.special.expit(X), 1e-14)
    assert_close(comte.gelu(X), X * phi, 1e-12)
    assert_close(comte.erf(X), scipy.special.erf(X), 1e-12)
    assert_close(comte.silu(X), X * scipy.special.expit(X), 1e-14)
    assert_close(comte.softplus(X), np.logaddexp(0, X), 1e-14)
    assert_close(comte.softmax(X, 0), scipy.special.softmax(X, 0), 1e-14)
    assert_close(comte.leaky_relu([-2, 3], 0.25), [-0.5, 3], 1e-14)
    assert_close(comte.relu(-2), 0, 0)


@pytest.mark.parametrize(
    "expression, words",
    [
        ("x if x[0, 0] > 0 else -x", "cannot branch on an encrypted value"),
        ("max(x[0, 0], 0)", "np.maximum"),
        ("np.floor(x)", "np.floor cannot take an encrypted tensor: it jumps"),
        ("x % 2", "it jumps"),
        ("x == 0", "approximate"),
        ("np.argmax(x) + 1", "after decryption"),
        ("x.argsort()[:1]", "after decryption"),
        ("np.fft.fft(x)", "np.fft.fft cannot take an encrypted tensor: traced tensors are real"),
        (
            "np.linalg.solve(np.eye(3), x)",
            "np.linalg.solve cannot take an encrypted tensor: Comte has no encrypted sol",
        ),
        ("np.linalg.inv(x[:, :3])", "np.linalg.inv cannot take an encrypted tensor: factoring"),
        ("np.add.reduce(x)", "np.add.reduce cannot take an encrypted tensor: use the function"),
        ("np.copyto(np.zeros((3, 4)), x)", "np.stack"),
        ("x[x > 0]", "an index is encrypted"),
        ("np.where(x > 0)", "shape that depends"),
        ("np.where(x, 1, 0)", "declare a step"),
        ("math.exp(x[0, 0])", "cannot become a Python number"),
        ("np.array([x, x])", "np.stack"),
        ("x.astype(int)", "cannot be rounded"),
        ("x.sum(where=True)", "basic arguments"),
        ("x.__setitem__(0, 1)", "in place"),
        ("np.zeros((3, 4)).__iadd__(x)", "y = y + x"),
    ],
)
def test_what_encryption_cannot_do_is_refused_with_the_reason(expression, words):
    with refused(comte.UnsupportedError, words):
        compiled(function_of(expression), X.shape)


@pytest.mark.parametrize(
    "expression, name, suits_elementwise",
    [
        ("special.gamma(x)", "gamma", True),
        ("np.cbrt(x)", "np.cbrt", True),
        ("np.isnan(x)", "np.isnan", False),
        ("np.linalg.solve(x[:, :3], x)", "np.linalg.solve", False),
        ("np.linalg.cond(x)", "np.linalg.cond", False),
        ("np.copysign(x, x)", "np.copysign", False),
    ],
)
def test_a_refusal_has_the_real_name_and_suggests_elementwise_only_where_it_applies(
    expression, name, suits_elementwise
):
    with pytest.raises(comte.UnsupportedError) as raised:
        compiled(function_of(expression), X.shape)
    assert str(raised.value).startswith(f"{name} cannot")
    assert ("comte.elementwise" in str(raised.value)) == suits_elementwise


@pytest.mark.parametrize(
    "statement",
    [
        "out[0, 0] = x[0, 0]",
        "out[0, 0] += x.sum()",
        "out[0] = x[0]",
        "out[:, 0] = x[0, 0]",
        "out[[0, 1], 0] = x[:2, 0]",
        "out.astype(int)[0, 0] = x[0, 0]",
        "out.fill(x[0, 0])",
        "x[0] = x[1]",
    ],
)
def test_writing_an_encrypted_value_into_an_array_suggests_stacking(statement):
    with refused(comte.UnsupportedError, "np.stack"):
        compiled(lambda x: exec(statement, {"x": x, "out": np.zeros(X.shape)}), X.shape)


@pytest.mark.parametrize(
    "expression", ["x + w", "x @ x", "x.sum(2)", "x.reshape(5)", "x[7]", "x * np.nan", "x + 1j", "v"]
)
def test_a_mistake_is_an_input_error(expression):
    with pytest.raises(comte.InputError):
        compiled(function_of(expression), X.shape)


def test_padding_never_shows():
    x = np.arange(1.0, 6.0)
    program = compiled(lambda x: (np.roll(x, 1), x.sum(), x.mean(), np.sum(x[:3] + 1), x[:3] * 0 + 1), 5, (0, 5))
    for found, expected in zip(run_encrypted(program, x), [[5, 1, 2, 3, 4], 15, 3, 9, [1, 1, 1]], strict=True):
        assert_close(found, expected, 1e-3)


@pytest.mark.parametrize("exponent", [2**8, 2**10, 2**12])
def test_values_too_small_for_a_double_are_zero(exponent):
    def power(x):
        for _ in range(exponent.bit_length() - 1):
            x = x * x
        return x + 1

    assert_close(run_encrypted(compiled(power, bounds=(0, 0.5), target_error=1e-3), [0.5] * 4), [1] * 4, 1e-3)


def test_tensors_may_be_larger_than_a_ciphertext():
    x, w = uniform(100_000), uniform((192, 784), 1) / 28
    assert_close(run_encrypted(compiled(lambda x: x * x + 1, x.shape, insecure_ring=13), x), x * x + 1, 1e-3)
    assert_close(run_encrypted(compiled(lambda x: w @ x, 784, insecure_ring=9), x[:784]), w @ x[:784], 1e-2)


def test_simulation_names_the_line_whose_range_is_left():
    def spread(x):
        return np.exp(x[0] - x[1])

    alike = 0.9 * uniform((64, 1)) + uniform((64, 2), 1) / 10
    program = compiled(spread, 2, calibrate=alike)
    assert_close(program.simulate([0.5, 0.45]), math.exp(0.05), 1e-3)
    with refused(comte.RangeError, f"test_numpy.py:{spread.__code__.co_firstlineno + 1}"):
        program.simulate([1, -1])
    with refused(comte.RangeError, "sample 1: "):
        program.simulate_many([[0, 0], [1, -1]])


def test_a_domain_that_bounds_cannot_keep_is_refused_until_it_is_promised():
    with refused(comte.RangeError, "log"):
        compiled(lambda x: np.log(x * x - x + 1), 1)
    program = compiled(lambda x: np.log((x * x - x + 1).assume_bounds(0.75, 3)), 1)
    assert_close(run_encrypted(program, [-0.5]), [math.log(1.75)], 1e-3)


def test_inputs_and_outputs_have_names_and_functions_compose():
    Pair = collections.namedtuple("Pair", "total product")
    unit = comte.Tensor(2, (-1, 1))
    twice = comte.function(x=unit)(lambda x: 2 * x)
    program = comte.function(b=unit, a=unit)(lambda a, b: Pair(twice(a) + b, a * b)).compile(insecure_ring=7)
    spec = program.client_spec()
    assert [port.name for port in spec.inputs + spec.outputs] == ["a", "b", "total", "product"]
    assert_close(run_encrypted(program, [1, 0.5], b=[0, -1]), [[2, 0], [0, -0.5]], 1e-3)
    with refused(comte.InputError, "the inputs are ['a', 'b']"):
        program.simulate([1, 0.5], a=[0, -1])


def test_an_exception_in_an_elementwise_function_is_the_cause():
    with pytest.raises(comte.Error) as raised:
        compiled(lambda x: comte.elementwise(lambda value: {}["absent"], x))
    assert isinstance(raised.value.__cause__, KeyError)


def test_a_wrong_declaration_or_option_is_named():
    with refused(comte.InputError, "not declared by name"):
        comte.function(lambda x: x)
    with refused(comte.InputError, "does not fit its declaration"):
        comte.function(y=comte.Tensor(1))(lambda x: x)
    with refused(comte.InputError, "the lower first"):
        comte.Tensor(3, (1, -1))
    with refused(comte.InputError, "'error' is not an option"):
        compiled(lambda x: x, error=1)
    with refused(comte.InputError, "bounds"):
        compiled(lambda x: x, bounds=None)
    with pytest.raises(comte.OutOfMemoryError):
        compiled(lambda x: x * x, memory_limit=100)
    with pytest.raises(comte.ParameterError):
        compiled(lambda x: x**64, insecure_ring=None, ring=12)


def test_an_explanation_names_each_layers_method():
    header, *rows = compiled(lambda x: np.tanh(x @ np.ones((4, 4)))).explain().splitlines()
    assert header.split() == ["layer", "method", "layout", "degree", "bootstraps", "time", "memory", "error"]
    assert any("tanh" in row and "polynomial" in row for row in rows)
