"""NumPy's element-wise functions, on traced tensors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arguments import reals
from ._errors import UnsupportedError
from ._traced import UFUNCS, Traced, apply


def is_mask(value: Any) -> bool:
    return value._is_mask if isinstance(value, Traced) else np.asarray(value).dtype == bool


def as_mask(tensor: Traced, is_one: bool = True) -> Traced:
    tensor._is_mask = is_one
    return tensor


def condition(value: Any) -> Any:
    """Ones and zeros, for what NumPy would test for truth."""
    if not isinstance(value, Traced):
        return reals(value, "a condition") != 0
    if not value._is_mask:
        raise UnsupportedError("an encrypted number cannot be tested for zero; compare it, as in x > 0.5")
    return value


def _both(a: Any, b: Any) -> Traced:
    return as_mask(apply("multiply", condition(a), condition(b)))


def _not(a: Any) -> Any:
    return as_mask(apply("subtract", 1, condition(a))) if isinstance(a, Traced) else ~condition(a)


def _either(a: Any, b: Any) -> Any:
    return _not(_both(_not(a), _not(b)))


def _differ(a: Any, b: Any) -> Traced:
    return as_mask(apply("subtract", condition(a), condition(b)) ** 2)


def _power(base: Any, exponent: Any) -> Traced:
    if isinstance(exponent, Traced):
        if not isinstance(base, Traced) and not (reals(base, "the base") > 0).all():
            raise UnsupportedError("an encrypted exponent needs a base above 0; change the base")
        return apply("exp", exponent * np.log(base))
    exponents = reals(exponent, "the exponent")
    if exponents.ndim == 0:
        return apply("power", base, numbers=[float(exponents)])
    total: Traced = np.add(base * 0, np.zeros(exponents.shape))
    for value in np.unique(exponents):
        total = total + _power(base, value) * (exponents == value)
    return total


def _direct(name: str) -> Callable[..., Traced]:
    return lambda *operands: apply(name, *operands)


def _greater(a: Any, b: Any) -> Traced:
    return as_mask(apply("greater", a, b))


_DIRECT = "subtract divide matmul maximum minimum absolute sign exp log tanh erf sin cos arctan sinh cosh arcsinh"
UFUNCS.update({name: _direct(name) for name in _DIRECT.split()})
UFUNCS.update(
    add=lambda a, b: _either(a, b) if is_mask(a) and is_mask(b) else apply("add", a, b),
    multiply=lambda a, b: as_mask(apply("multiply", a, b), is_mask(a) and is_mask(b)),
    negative=lambda x: x * -1,
    positive=lambda x: x,
    conjugate=lambda x: x,
    power=_power,
    float_power=_power,
    square=lambda x: x**2,
    sqrt=lambda x: x**0.5,
    reciprocal=lambda x: x**-1,
    hypot=lambda a, b: (np.square(a) + np.square(b)) ** 0.5,
    fabs=_direct("absolute"),
    fmax=_direct("maximum"),
    fmin=_direct("minimum"),
    expit=_direct("sigmoid"),
    exp2=lambda x: _power(2, x),
    expm1=lambda x: np.exp(x) - 1,
    log1p=lambda x: np.log(x + 1),
    log2=lambda x: np.log(x) / math.log(2),
    log10=lambda x: np.log(x) / math.log(10),
    logaddexp=lambda a, b: apply("softplus", np.subtract(a, b)) + b,
    greater=_greater,
    greater_equal=_greater,
    less=lambda a, b: _greater(b, a),
    less_equal=lambda a, b: _greater(b, a),
    logical_and=_both,
    bitwise_and=_both,
    logical_or=_either,
    bitwise_or=_either,
    logical_xor=_differ,
    bitwise_xor=_differ,
    logical_not=_not,
    invert=_not,
)
