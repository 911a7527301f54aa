"""NumPy's element-wise functions, on traced tensors."""

import math
from functools import partial
from typing import Any

import numpy as np

from ._arguments import reals
from ._errors import UnsupportedError
from ._native import Tensor
from ._traced import UFUNCS, Traced, binary, unary


def is_mask(value: Any) -> bool:
    return value._is_mask if isinstance(value, Traced) else np.asarray(value).dtype == bool


def as_mask(tensor: Traced, is_one: bool = True) -> Traced:
    tensor._is_mask = is_one
    return tensor


def condition(value: Any) -> Any:
    """Ones and zeros, for what NumPy would test for truth."""
    if not isinstance(value, Traced):
        return reals(value, "a condition") != 0
    return value if value._is_mask else value != 0


def _both(a: Any, b: Any) -> Traced:
    return as_mask(binary(condition(a), condition(b), Tensor.multiply))


def _not(a: Any) -> Any:
    return as_mask(binary(1, condition(a), Tensor.subtract)) if isinstance(a, Traced) else ~condition(a)


def _either(a: Any, b: Any) -> Any:
    return _not(_both(_not(a), _not(b)))


def _differ(a: Any, b: Any) -> Traced:
    return as_mask(binary(condition(a), condition(b), Tensor.subtract) ** 2)


def _power(base: Any, exponent: Any) -> Traced:
    if isinstance(exponent, Traced):
        if not isinstance(base, Traced) and not (reals(base, "the base") > 0).all():
            raise UnsupportedError("an encrypted exponent needs a base above 0; change the base")
        return unary(exponent * np.log(base), Tensor.exp)
    exponents = reals(exponent, "the exponent")
    if exponents.ndim == 0:
        return unary(base, lambda tensor: tensor.pow(float(exponents)))
    total: Traced = np.add(base * 0, np.zeros(exponents.shape))
    for value in np.unique(exponents):
        total = total + _power(base, value) * (exponents == value)
    return total


def _greater(a: Any, b: Any) -> Traced:
    return as_mask(binary(a, b, Tensor.greater))


def _at_least(a: Any, b: Any) -> Traced:
    return as_mask(binary(a, b, Tensor.greater_equal))


def _equal(a: Any, b: Any) -> Any:
    return _not(_differ(a, b)) if is_mask(a) and is_mask(b) else as_mask(binary(a, b, Tensor.equal))


_UNARY = {
    "absolute": Tensor.abs,
    "fabs": Tensor.abs,
    "sign": Tensor.sign,
    "exp": Tensor.exp,
    "log": Tensor.log,
    "tanh": Tensor.tanh,
    "erf": Tensor.erf,
    "expit": Tensor.sigmoid,
    "sin": Tensor.sin,
    "cos": Tensor.cos,
    "arctan": Tensor.arctan,
    "sinh": Tensor.sinh,
    "cosh": Tensor.cosh,
    "arcsinh": Tensor.arcsinh,
}
_BINARY = {
    "subtract": Tensor.subtract,
    "divide": Tensor.divide,
    "matmul": Tensor.matmul,
    "maximum": Tensor.maximum,
    "fmax": Tensor.maximum,
    "minimum": Tensor.minimum,
    "fmin": Tensor.minimum,
}
UFUNCS.update({name: partial(unary, operation=operation) for name, operation in _UNARY.items()})
UFUNCS.update({name: partial(binary, operation=operation) for name, operation in _BINARY.items()})
UFUNCS.update(
    add=lambda a, b: _either(a, b) if is_mask(a) and is_mask(b) else binary(a, b, Tensor.add),
    multiply=lambda a, b: as_mask(binary(a, b, Tensor.multiply), is_mask(a) and is_mask(b)),
    negative=lambda x: x * -1,
    positive=lambda x: x,
    conjugate=lambda x: x,
    power=_power,
    float_power=_power,
    square=lambda x: x**2,
    sqrt=lambda x: x**0.5,
    reciprocal=lambda x: x**-1,
    hypot=lambda a, b: (np.square(a) + np.square(b)) ** 0.5,
    exp2=lambda x: _power(2, x),
    expm1=lambda x: np.exp(x) - 1,
    log1p=lambda x: np.log(x + 1),
    log2=lambda x: np.log(x) / math.log(2),
    log10=lambda x: np.log(x) / math.log(10),
    logaddexp=lambda a, b: unary(np.subtract(a, b), Tensor.softplus) + b,
    greater=_greater,
    greater_equal=_at_least,
    less=lambda a, b: _greater(b, a),
    less_equal=lambda a, b: _at_least(b, a),
    equal=_equal,
    not_equal=lambda a, b: _not(_equal(a, b)),
    logical_and=_both,
    bitwise_and=_both,
    logical_or=_either,
    bitwise_or=_either,
    logical_xor=_differ,
    bitwise_xor=_differ,
    logical_not=_not,
    invert=_not,
)
