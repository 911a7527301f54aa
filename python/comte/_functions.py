"""Functions that NumPy lacks. Each takes a traced tensor, or plain values for which it gives the exact result."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._arguments import axes_of, pack, real, reals, unpack, wholes
from ._errors import InputError
from ._native import Domain, Tensor, Window
from ._traced import Recording, Traced, binary, unary


def _traced_or_exact(x: Any, function: Callable[[Traced], Traced]) -> Any:
    """Records the function, or evaluates it with the code that the compiler measures its error against."""
    if isinstance(x, Traced):
        return function(x)
    array, recording = reals(x, "the argument"), Recording()
    output = function(Traced(recording, recording.trace.input("x", array.shape, Domain())))
    return unpack(recording.trace.finish([("y", output._handle)]).evaluate([pack(array)])[0])


def _apply(x: Any, operation: Callable[[Tensor], Tensor]) -> Any:
    return _traced_or_exact(x, lambda traced: unary(traced, operation))


def sigmoid(x: Any) -> Any:
    """`1 / (1 + exp(-x))`."""
    return _apply(x, Tensor.sigmoid)


def relu(x: Any) -> Any:
    """`max(x, 0)`."""
    return _apply(x, Tensor.relu)


def leaky_relu(x: Any, slope: float = 0.01) -> Any:
    """`x` above zero, and `slope * x` below."""
    return _apply(x, lambda tensor: tensor.leaky_relu(real(slope, "slope")))


def gelu(x: Any) -> Any:
    """`x` times the normal distribution function."""
    return _apply(x, Tensor.gelu)


def silu(x: Any) -> Any:
    """`x * sigmoid(x)`."""
    return _apply(x, Tensor.silu)


def softplus(x: Any) -> Any:
    """`log(1 + exp(x))`."""
    return _apply(x, Tensor.softplus)


def erf(x: Any) -> Any:
    """The error function."""
    return _apply(x, Tensor.erf)


def softmax(x: Any, axis: int = -1) -> Any:
    """Softmax along an axis. It takes tens of levels, so leave a final one until after decryption."""
    return _apply(x, lambda tensor: tensor.softmax(axes_of([axis], len(tensor.shape()))[0]))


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

    return unary(x, lambda tensor: tensor.map(getattr(function, "__name__", "function"), guarded))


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
        window = _window(x, stride, padding, dilation)
        return binary(x, weights, lambda tensor, kernel: tensor.conv(kernel, window))

    return _traced_or_exact(x, convolve)


def average_pool(
    x: Any, kernel: int | Sequence[int], *, stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = 0
) -> Any:
    """The mean of each window of `[batch, channels, ...]`, as in PyTorch: by default windows do not overlap."""
    return _traced_or_exact(x, lambda x: _pool(Tensor.average_pool, x, kernel, stride, padding))


def max_pool(
    x: Any, kernel: int | Sequence[int], *, stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = 0
) -> Any:
    """The largest element of each window of `[batch, channels, ...]`, as in PyTorch."""
    return _traced_or_exact(x, lambda x: _pool(Tensor.max_pool, x, kernel, stride, padding))


def _pool(
    operation: Callable[[Tensor, Sequence[int], Window], Tensor], x: Traced, kernel: Any, stride: Any, padding: Any
) -> Traced:
    lengths = _spatial(x, kernel, "kernel")
    window = _window(x, kernel if stride is None else stride, padding)
    return unary(x, lambda tensor: operation(tensor, lengths, window))


def _window(x: Traced, stride: Any, padding: Any, dilation: Any = 1) -> Window:
    widths = [(width, width) for width in _spatial(x, padding, "padding", 0)]
    return Window(_spatial(x, stride, "stride"), _spatial(x, dilation, "dilation"), widths)


def _spatial(x: Traced, values: Any, what: str, least: int = 1) -> tuple[int, ...]:
    """A number for each spatial axis."""
    if x.ndim not in (3, 4):
        raise InputError(f"the tensor has shape {x.shape}; give it axes for the batch, channels, and one or two more")
    given = wholes(values, what, least)
    return given * (x.ndim - 2) if len(given) == 1 else given
