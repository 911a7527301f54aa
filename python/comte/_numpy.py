"""NumPy's functions of whole arrays, on traced tensors. Each takes NumPy's names for the arguments that it supports."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _native
from ._arguments import axes_of, real, reals
from ._errors import InputError, UnsupportedError
from ._indexing import stand_in
from ._moving import along
from ._traced import FUNCTIONS, Traced, combined, implements, unary
from ._ufuncs import as_mask, condition, is_mask


def _operand(value: Any) -> Any:
    return value if isinstance(value, Traced) else reals(value, "an operand")


# Functions that are short in terms of others.

FUNCTIONS.update(
    {
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a: a.size,
        np.zeros_like: lambda a: np.zeros(a.shape, a.dtype),
        np.ones_like: lambda a: np.ones(a.shape, a.dtype),
        np.tril: lambda m, k=0: m * np.tril(np.ones(m.shape, bool), k),
        np.triu: lambda m, k=0: m * np.triu(np.ones(m.shape, bool), k),
        np.vstack: lambda tup: np.concatenate([np.atleast_2d(part) for part in tup]),
        np.hstack: lambda tup: np.concatenate([np.atleast_1d(part) for part in tup], int(np.ndim(tup[0]) > 1)),
        np.column_stack: lambda tup: np.concatenate([np.reshape(p, (-1, 1)) if np.ndim(p) < 2 else p for p in tup], 1),
        np.stack: lambda arrays, axis=0: np.concatenate([np.expand_dims(part, axis) for part in arrays], axis),
        np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
        np.vdot: lambda a, b: np.ravel(a) @ np.ravel(b),
        np.inner: lambda a, b: np.tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0),
        np.dot: lambda a, b: np.tensordot(a, b, (-1, max(np.ndim(b) - 2, 0)) if np.ndim(a) and np.ndim(b) else 0),
        np.trace: lambda a, offset=0, axis1=0, axis2=1: a.diagonal(offset, axis1, axis2).sum(-1),
    }
)


@implements(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Traced:
    parts = [np.ravel(part) if axis is None else part for part in arrays]
    (joined_axis,) = axes_of(0 if axis is None else axis, np.ndim(parts[0]))
    joined = combined(parts, lambda tensors: tensors[0].concatenate(joined_axis, tensors[1:]))
    return as_mask(joined, all(map(is_mask, parts)))


@implements(np.pad)
def _pad(array: Traced, pad_width: Any, mode: str = "constant", *, constant_values: float = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise UnsupportedError(f"np.pad has no encrypted mode {mode!r}; use constant, edge, reflect, symmetric or wrap")
    if isinstance(pad_width, dict):
        by_axis = {axes_of(axis, array.ndim)[0]: width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(array.ndim)]
    given = np.broadcast_to(pad_width, (array.ndim, 2))
    if given.dtype.kind not in "iu" or (given < 0).any():
        raise InputError(f"pad_width is {pad_width!r}; give whole numbers from 0")
    widths = [(before, after) for before, after in given.tolist()]
    _native.check_size([length + sum(width) for length, width in zip(array.shape, widths, strict=True)])
    if mode == "constant":
        value = real(constant_values, "constant_values")
        return unary(array, lambda tensor: tensor.pad(widths, value))
    for axis, width in enumerate(widths):
        if any(width):
            array = along(array, axis, functools.partial(np.pad, pad_width=width, mode=mode))
    return array


# Reductions.


def _kept(result: Traced, axes: list[int], keepdims: bool) -> Traced:
    return result.reshape(np.expand_dims(stand_in(result.shape), tuple(axes)).shape) if keepdims else result


def _reducer(operation: Callable[[_native.Tensor, list[int]], _native.Tensor]) -> Callable[..., Traced]:
    def reduce(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
        axes = axes_of(axis, a.ndim)
        return _kept(unary(a, lambda tensor: operation(tensor, axes)), axes, keepdims)

    return reduce


_sum = implements(np.sum)(_reducer(_native.Tensor.sum))
_mean = implements(np.mean)(_reducer(_native.Tensor.mean))
_max = implements(np.max, np.amax)(_reducer(_native.Tensor.max))
_min = implements(np.min, np.amin)(_reducer(_native.Tensor.min))
_variance = _reducer(_native.Tensor.variance)


def _rows(a: Traced, axes: list[int]) -> Traced:
    """The tensor with these axes as one, which comes last."""
    kept = [axis for axis in range(a.ndim) if axis not in axes]
    return a.transpose(kept + axes).reshape([a.shape[axis] for axis in kept] + [-1])


@implements(np.var)
def _var(a: Traced, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Traced:
    count = math.prod(a.shape[axis] for axis in axes_of(axis, a.ndim))
    if count <= ddof:
        raise InputError(f"ddof is {ddof}, and there are {count} elements; give fewer")
    return _variance(a, axis, keepdims=keepdims) * (count / (count - ddof))


@implements(np.std)
def _std(a: Traced, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Traced:
    return _var(a, axis, ddof=ddof, keepdims=keepdims) ** 0.5


@implements(np.prod)
def _prod(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    axes = axes_of(axis, a.ndim)
    rows = _rows(a, axes)
    while (length := rows.shape[-1]) > 1:
        rows = _pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, length % 2)], constant_values=1)
        rows = rows[..., ::2] * rows[..., 1::2]
    return _kept(rows[..., 0], axes, keepdims)


@implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    a, weights = _operand(a), _operand(weights)
    if weights.shape != a.shape:
        (weighted,) = axes_of(axis, a.ndim)
        weights = np.broadcast_to(weights.reshape([a.shape[weighted]] + [1] * (a.ndim - 1 - weighted)), a.shape)
    return np.sum(a * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


@implements(np.linalg.norm)
def _norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Traced:
    of_vector = len(axes_of(axis, x.ndim)) == 1
    if ord is None or ord == (2 if of_vector else "fro"):
        return (x**2).sum(axis, keepdims=keepdims) ** 0.5
    if of_vector and ord in (1, math.inf):
        return (_sum if ord == 1 else _max)(abs(x), axis, keepdims=keepdims)
    raise UnsupportedError(f"norm {ord!r} has no encrypted form; use 1, 2 or inf for a vector, or 'fro' for a matrix")


@implements(np.sort)
def _sort(a: Traced, axis: int | None = -1) -> Traced:
    a = a.ravel() if axis is None else a
    (sorted_axis,) = axes_of(axis, a.ndim)
    return unary(a, lambda tensor: tensor.sort(sorted_axis))


def _picker(operation: Callable[[_native.Tensor, int], _native.Tensor]) -> Callable[..., Traced]:
    def pick(a: Traced, axis: int | None = None, *, keepdims: bool = False) -> Traced:
        axes = axes_of(axis, a.ndim)
        rows = a.ravel() if axis is None else a
        return _kept(unary(rows, lambda tensor: operation(tensor, 0 if axis is None else axes[0])), axes, keepdims)

    return pick


implements(np.argmax)(_picker(_native.Tensor.argmax))
implements(np.argmin)(_picker(_native.Tensor.argmin))


@implements(np.argsort)
def _argsort(a: Traced, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Traced:
    a = a.ravel() if axis is None else a
    (sorted_axis,) = axes_of(axis, a.ndim)
    return unary(a, lambda tensor: tensor.argsort(sorted_axis))


@implements(np.median)
def _median(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Traced:
    axes = axes_of(axis, a.ndim)
    rows = _sort(_rows(a, axes))
    return _kept(rows[..., (rows.shape[-1] - 1) // 2 : rows.shape[-1] // 2 + 1].mean(-1), axes, keepdims)


@implements(np.cov)
def _cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Any:
    rows = _centred_variables(m, y, rowvar)
    if (count := rows.shape[1] - (int(not bias) if ddof is None else ddof)) <= 0:
        raise InputError(f"there are only {rows.shape[1]} observations; give more, or a smaller ddof")
    return np.squeeze(rows @ rows.T / count)


@implements(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    rows = _centred_variables(x, y, rowvar)
    inverse_deviations = (rows**2).mean(1) ** -0.5
    return np.squeeze(rows @ rows.T / rows.shape[1] * np.outer(inverse_deviations, inverse_deviations))


def _centred_variables(m: Any, y: Any, rowvar: bool) -> Any:
    """A row for each variable, less its mean."""
    parts = [_operand(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise InputError("the observations have more than two axes; give a vector or a table")
    rows = np.concatenate([np.atleast_2d(part if rowvar else part.T) for part in parts])
    return rows - rows.mean(1, keepdims=True)


# Linear maps and products.


@implements(np.cumsum)
def _cumsum(a: Traced, axis: int | None = None) -> Traced:
    a = a.ravel() if axis is None else a
    (summed_axis,) = axes_of(axis, a.ndim)
    return unary(a, lambda tensor: tensor.cumsum(summed_axis))


@implements(np.diff)
def _diff(a: Traced, n: int = 1, axis: int = -1) -> Traced:
    before = (slice(None),) * axes_of(axis, a.ndim)[0]
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
        a = later ^ earlier if a._is_mask else later - earlier
    return a


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = _operand(a), _operand(b)
    pair = (range(a.ndim - axes, a.ndim), range(axes)) if isinstance(axes, int) else axes
    left, right = axes_of(pair[0], a.ndim), axes_of(pair[1], b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise InputError(f"cannot contract {a.shape} over {left} with {b.shape} over {right}; the lengths must agree")
    a, b = _rows(a, left), _rows(b, right)
    return (a.reshape(-1, a.shape[-1]) @ b.reshape(-1, b.shape[-1]).T).reshape(a.shape[:-1] + b.shape[:-1])


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Traced:
    """Operands are contracted two at a time, whatever `optimize` says."""
    if not isinstance(subscripts, str):
        raise UnsupportedError('np.einsum needs its subscripts as text here, such as "ij,j->i"')
    return combined(operands, lambda tensors: tensors[0].einsum(subscripts, tensors[1:]))


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = sorted((np.atleast_1d(_operand(a)), np.atleast_1d(_operand(v))), key=len, reverse=True)
    taps = len(v)
    widths: dict[str, Any] = {"full": taps - 1, "same": (taps // 2, (taps - 1) // 2), "valid": 0}
    if a.ndim != 1 or v.ndim != 1 or mode not in widths:
        raise InputError('np.convolve takes two vectors, and the mode "full", "same" or "valid"')
    return np.lib.stride_tricks.sliding_window_view(np.pad(a, widths[mode]), taps) @ v[::-1]


@implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    terms = (coefficient * _operand(x) ** power for power, coefficient in enumerate(_operand(p)[::-1]))
    return sum(terms)


# Choices.


@implements(np.where)
def _where(mask: Any, x: Any = None, y: Any = None, /) -> Traced:
    if x is None or y is None:
        raise UnsupportedError("np.where with one argument has a shape that depends on encrypted values; give three")
    chosen = combined([condition(mask), x, y], lambda tensors: tensors[0].select(tensors[1], tensors[2]))
    return as_mask(chosen, is_mask(x) and is_mask(y))


@implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low = next(_operand(bound) for bound in (a_min, min, -math.inf) if bound is not None)
    high = next(_operand(bound) for bound in (a_max, max, math.inf) if bound is not None)
    if all(isinstance(bound, np.ndarray) and bound.ndim == 0 for bound in (low, high)):
        return unary(a, lambda tensor: tensor.clip(float(low), float(high)))
    raised = a if a_min is None and min is None else np.maximum(a, low)
    return raised if a_max is None and max is None else np.minimum(raised, high)
