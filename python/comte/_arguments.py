"""Checks of what callers give, and arrays on their way to and from Rust."""

import operator
import os
from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._errors import Error, InputError

Reals: TypeAlias = NDArray[np.float64]
Path: TypeAlias = str | os.PathLike[str]
Packed: TypeAlias = tuple[tuple[int, ...], bytes | list[str | None]]
T = TypeVar("T")


def numbers(values: Any, what: str) -> NDArray[Any]:
    """Real or complex doubles, from a list, an array of any type or layout, a frame or a PyTorch tensor."""
    if np.ma.is_masked(values):
        raise InputError(f"{what} has masked elements; fill them")
    if hasattr(values, "detach") and hasattr(values, "cpu"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    elif hasattr(values, "toarray"):
        values = values.toarray()
    try:
        array = np.asarray(values)
        if array.dtype.kind in "SUMm" or (array.dtype.kind == "O" and any(_is_no_number(v) for v in array.flat)):
            raise TypeError(f"it holds {array.dtype if array.dtype.kind != 'O' else 'other objects'}")
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)
    except Error:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} is not an array of numbers ({error}); give numbers, in rows of one length") from None


def _is_no_number(value: object) -> bool:
    # NumPy would parse text, and read None as NaN.
    return value is None or isinstance(value, (str, bytes))


def reals(values: Any, what: str) -> Reals:
    array = numbers(values, what)
    if array.dtype.kind == "c":
        raise InputError(f"{what} is complex; give real numbers")
    return array


def real(value: Any, what: str) -> float:
    array = reals(value, what)
    if array.ndim:
        raise InputError(f"{what} has shape {array.shape}; give one number")
    return float(array)


def interval(bounds: Any, what: str = "bounds") -> tuple[float, float]:
    array = reals(bounds, what)
    if array.shape != (2,) or not np.isfinite(array).all() or array[0] > array[1]:
        raise InputError(f"{what} must be two finite numbers, the lower first, such as (-1, 1)")
    return float(array[0]), float(array[1])


def whole(value: Any, what: str, least: int = 0, most: int = 2**31) -> int:
    try:
        if least <= (number := operator.index(value)) <= most:
            return number
    except TypeError:
        pass
    raise InputError(f"{what} is {value!r}; give a whole number from {least} to {most}")


def optional_whole(value: Any, what: str, most: int = 2**31) -> int | None:
    return None if value is None else whole(value, what, most=most)


def wholes(values: Any, what: str, least: int = 0) -> tuple[int, ...]:
    """One whole number or several."""
    several = isinstance(values, Iterable) and getattr(values, "ndim", 1) > 0
    return tuple(whole(value, what, least) for value in (values if several else [values]))


def axes_of(axis: Any, ndim: int) -> list[int]:
    """The axes that NumPy means, counted from 0."""
    axes = range(ndim) if axis is None else np.atleast_1d(axis).tolist()
    if not all(isinstance(axis, int) and -ndim <= axis < ndim for axis in axes):
        raise InputError(f"there is no axis {axis} in a tensor of {ndim} axes; count from 0, or back from -1")
    return [axis % ndim for axis in axes]


def expect(value: object, kind: type[T], remedy: str) -> T:
    if not isinstance(value, kind):
        raise InputError(f"{kind.__name__} was expected, and {type(value).__name__} was given; {remedy}")
    return value


def pack(array: NDArray[Any]) -> Packed:
    """An array of doubles, or one of objects that are text or `None`."""
    return array.shape, array.ravel().tolist() if array.dtype == object else array.tobytes()


def pack_indices(indices: Any) -> bytes:
    return np.asarray(indices, np.uintp).tobytes()


def unpack(packed: tuple[list[int], bytearray]) -> Reals:
    return np.frombuffer(packed[1], np.float64).reshape(packed[0])
