"""Functions that NumPy lacks. Each takes a traced tensor, or plain values for which it gives the exact result."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._arguments import pack, real, reals, unpack, wholes
from ._errors import InputError
from ._numpy import axes_of
from ._traced import Recording, Traced, apply


def _either(x: Any, operation: Callable[[Traced], Traced]) -> Any:
    """Records the operation, or evaluates it with the code that the compiler measures its error against."""
    if isinstance(x, Traced):
        return operation(x)
    array, recording = reals(x, "the argument"), Recording()
    output = operation(Traced(recording, recording.trace.input("x", array.shape, None)))
    return unpack(recording.trace.finish([("y", output._handle)]).evaluate([pack(array)])[0])


def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`."""
    return _either(x, lambda x: apply("sigmoid", x))


def relu(x: Any) -> Any:
    """`max(x, 0)`."""
    return _either(x, lambda x: apply("relu", x))


def leaky_relu(x: Any, slope: float = 0.01) -> Any:
    """`x` above zero, and `slope * x` below."""
    return _either(x, lambda x: apply("leaky_relu", x, numbers=[real(slope, "slope")]))


def gelu(x: Any) -> Any:
    """`x` times the normal distribution function."""
    return _either(x, lambda x: apply("gelu", x))


def silu(x: Any) -> Any:
    """`x * sigmoid(x)`."""
    return _either(x, lambda x: apply("silu", x))


def softplus(x: Any) -> Any:
    """`log(1 + exp(x))`."""
    return _either(x, lambda x: apply("softplus", x))


def erf(x: Any) -> Any:
    """The error function."""
    return _either(x, lambda x: apply("erf", x))


def softmax(x: Any, axis: int = -1) -> Any:
    """Softmax along an axis. It takes tens of levels, so leave a final one until after decryption."""
    return _either(x, lambda x: apply("softmax", x, lists=[axes_of([axis], x.ndim)]))


def elementwise(function: Callable[[float], float], x: Any) -> Any:
    """Any smooth function of each element. The compiler calls it on plain numbers to fit a polynomial."""
    if not isinstance(x, Traced):
        return np.vectorize(function, otypes=[float])(reals(x, "the argument"))
    recording = x._recording

    def guarded(value: float) -> float:
        try:
            return float(function(value))
        except Exception as error:
            recording.failure = recording.failure or error
            return math.nan

    recording.label()
    return Traced(recording, x._handle.map(getattr(function, "__name__", "function"), guarded))


def conv(
    x: Any,
    weights: Any,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
) -> Any:
    """Convolves `[batch, channels, ...]` over one or two axes, as PyTorch does.

    The plain weights are `[outputs, channels / groups, ...]`; the two shapes give the number of groups.
    """

    def convolve(x: Traced) -> Traced:
        lists = [_spatial(x, stride, "stride"), _spatial(x, dilation, "dilation"), _padding(x, padding)]
        return apply("conv", x, weights, lists=lists)

    return _either(x, convolve)


def average_pool(
    x: Any, kernel: int | Sequence[int], *, stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = 0
) -> Any:
    """The mean of each window of `[batch, channels, ...]`, as in PyTorch: by default windows do not overlap."""
    return _either(x, lambda x: _pool("average_pool", x, kernel, stride, padding))


def max_pool(
    x: Any, kernel: int | Sequence[int], *, stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = 0
) -> Any:
    """The largest element of each window of `[batch, channels, ...]`, as in PyTorch."""
    return _either(x, lambda x: _pool("max_pool", x, kernel, stride, padding))


def _pool(name: str, x: Traced, kernel: Any, stride: Any, padding: Any) -> Traced:
    lists = [_spatial(x, kernel, "kernel"), _spatial(x, kernel if stride is None else stride, "stride")]
    return apply(name, x, lists=[*lists, _padding(x, padding)])


def _spatial(x: Traced, values: Any, what: str, least: int = 1) -> tuple[int, ...]:
    """A number for each spatial axis."""
    if x.ndim not in (3, 4):
        raise InputError(f"the tensor has shape {x.shape}; give it axes for the batch, channels, and one or two more")
    given = wholes(values, what, least)
    return given * (x.ndim - 2) if len(given) == 1 else given


def _padding(x: Traced, padding: Any) -> tuple[int, ...]:
    return tuple(width for width in _spatial(x, padding, "padding", 0) for _side in range(2))
