"""The value that a traced function computes with. `_numpy` gives most of its operations their meaning."""

from __future__ import annotations

import inspect
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arguments import interval, pack, reals
from ._errors import InputError, UnsupportedError

# NumPy's functions that work on traced tensors. Universal functions are known by name, so that SciPy's need no import.
UFUNCS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


class Recording:
    """One call of a traced function."""

    def __init__(self) -> None:
        self.trace = _native.Trace()
        # The first exception of an `elementwise` function, which the compiler sees only as a NaN.
        self.failure: Exception | None = None

    def label(self) -> None:
        """Names the next operation by the line of the user's code that asks for it."""
        frame: FrameType = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("comte", "numpy"):
            frame = frame.f_back
        self.trace.label(f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}")

    def handle(self, value: Any) -> _native.Tensor:
        if isinstance(value, Traced):
            return value._handle
        return self.trace.constant(pack(reals(value, "an operand")))


def apply(name: str, *operands: Any, lists: Sequence[Sequence[int]] = (), numbers: Sequence[float] = ()) -> Traced:
    """Records one of Rust's operations. At least one operand is traced."""
    recording = next((operand._recording for operand in operands if isinstance(operand, Traced)), None)
    if recording is None:
        raise UnsupportedError(f"{name} cannot take an encrypted tensor in this place; give a plain value there")
    recording.label()
    first, *others = map(recording.handle, operands)
    return Traced(recording, first.apply(name, others, lists, numbers))


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Traced, Traced | ArrayLike], Traced]:
    def method(self: Traced, other: Traced | ArrayLike) -> Traced:
        result: Traced = self.__array_ufunc__(ufunc, "__call__", *((other, self) if reflected else (self, other)))
        return result

    return method


def _method(function: Callable[..., Any]) -> Callable[..., Traced]:
    def method(self: Traced, *arguments: Any, **keywords: Any) -> Traced:
        result: Traced = function(self, *arguments, **keywords)
        return result

    method.__name__, method.__doc__ = function.__name__, f"As `numpy.{function.__name__}`."
    return method


def _methods(*functions: Callable[..., Any]) -> list[Callable[..., Traced]]:
    return [_method(function) for function in functions]


class Traced:
    """An encrypted tensor inside a `comte.function`. It has a shape but no values, and records what is done to it.

    Operators, indexing, and those of NumPy's functions that can be computed under encryption follow NumPy's rules.
    A comparison gives 1 or 0, except that equal elements give 1/2, and those closer than the `resolution` of
    `Options` something in between.
    """

    __pandas_priority__ = 10_000

    def __init__(self, recording: Recording, handle: _native.Tensor) -> None:
        self._recording, self._handle, self._shape = recording, handle, tuple(handle.shape())
        # Whether NumPy's result would be boolean.
        self._is_mask = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """`bool` for the result of a comparison, and otherwise `float64`."""
        return np.dtype(bool if self._is_mask else float)

    @property
    def T(self) -> Traced:
        """The same with its axes reversed."""
        return self.transpose()

    def assume_bounds(self, low: float, high: float) -> Traced:
        """Promises that every element lies within bounds, where interval arithmetic would find wider ones.

        It must hold for every input within the declared bounds, or for the samples if there are any. Nothing checks
        it under encryption. Simulation names the operation that a broken promise harms.
        """
        return apply("assume_bounds", self, numbers=interval((low, high)))

    def astype(self, dtype: Any) -> Traced:
        """The same numbers, for a floating-point type. The result of a comparison also takes an integer type."""
        if np.dtype(dtype).kind not in ("fiu" if self._is_mask else "f"):
            raise UnsupportedError(f"an encrypted value cannot be rounded to {np.dtype(dtype)}; keep it as a float")
        return Traced(self._recording, self._handle)

    def reshape(self, *shape: Any, order: str = "C") -> Traced:
        """As `numpy.reshape`."""
        return self._moved(lambda places: places.reshape(*shape, order=order))

    def transpose(self, *axes: Any) -> Traced:
        """As `numpy.transpose`."""
        return self._moved(lambda places: places.transpose(*axes))

    def clip(self, min: Traced | ArrayLike | None = None, max: Traced | ArrayLike | None = None) -> Traced:
        """As `numpy.clip`."""
        clipped: Traced = self.__array_function__(np.clip, (), (self, min, max), {})
        return clipped

    sum, mean, var, std, prod = _methods(np.sum, np.mean, np.var, np.std, np.prod)
    max, min, cumsum, dot, trace = _methods(np.max, np.min, np.cumsum, np.dot, np.trace)
    ravel, flatten, copy, squeeze = _methods(np.ravel, np.ravel, np.copy, np.squeeze)
    swapaxes, diagonal, repeat, take = _methods(np.swapaxes, np.diagonal, np.repeat, np.take)

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, True)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, True)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, True)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, True)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __neg__, __pos__, __abs__, __invert__ = _methods(np.negative, np.positive, np.absolute, np.invert)

    def __len__(self) -> int:
        if not self.shape:
            raise UnsupportedError("a tensor with no axes has no length; use it as a number")
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Traced:
        if any(isinstance(part, Traced) for part in (index if isinstance(index, tuple) else [index])):
            raise UnsupportedError("an index is encrypted, so the server cannot know what to take; use np.where")
        return self._moved(lambda places: places[index])

    def _moved(self, move: Callable[[Any], Any]) -> Traced:
        """Does to the elements what `move` does to an array of their places."""
        try:
            places = move(self._places())
        except ValueError as error:
            raise InputError(f"a tensor of shape {self.shape}: {error}") from None
        except IndexError as error:
            raise _NoSuchElement(f"a tensor of shape {self.shape}: {error}") from None
        return self._taken(places)

    def _places(self) -> NDArray[Any]:
        return np.arange(self.size).reshape(self.shape)

    def _taken(self, places: Any) -> Traced:
        shape, flat = np.shape(places), np.ravel(places)
        if np.array_equal(flat, np.arange(self.size)):
            taken = apply("reshape", self, lists=[shape])
        else:
            taken = apply("gather", self, lists=[shape, flat.tolist()])
        taken._is_mask = self._is_mask
        return taken

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if "out" in keywords:
            raise UnsupportedError("an encrypted result cannot be written into an array; write y = y + x for y += x")
        return _call(name, UFUNCS.get(name), operands, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return _call(function.__name__, FUNCTIONS.get(function), arguments, keywords)

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedError(
            "an encrypted tensor is used where plain values are needed; leave out np.array and np.asarray, and join "
            "tensors with np.stack"
        )

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(
            "the server cannot branch on an encrypted value, as if, while, and, or, min() and max() do, since it never "
            "sees it; use np.where, np.minimum or np.maximum, which compute both sides"
        )

    def __float__(self) -> NoReturn:
        raise UnsupportedError("an encrypted value cannot become a Python number; use NumPy's functions, not math's")

    __int__ = __index__ = __round__ = __float__

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise UnsupportedError("an encrypted tensor cannot be changed in place; use np.where or np.concatenate")

    def __eq__(self, other: object) -> NoReturn:
        raise UnsupportedError(f"== and != cannot be used: {_REASONS['equal']}")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Traced' object has no attribute {name!r}")
        raise _NoSuchMethod(f"an encrypted tensor has no {name}: {_reason(name)}")

    def __repr__(self) -> str:
        return f"<comte.Traced of shape {self.shape}>"


class _NoSuchElement(InputError, IndexError):
    """Is what NumPy would raise too."""


class _NoSuchMethod(UnsupportedError, AttributeError):
    """Lets `hasattr` answer."""


_REASONS = {
    name: reason
    for names, reason in {
        "equal not_equal isclose allclose array_equal": "encrypted values are approximate; compare abs(a - b) < gap",
        "floor ceil rint round around trunc fix floor_divide remainder fmod": "it jumps, and only continuous functions "
        "and comparisons can be approximated; apply it after decryption",
        "argmax argmin argsort searchsorted digitize": "the server cannot see which element is which; return the "
        "values, and apply it after decryption",
        "nonzero unique argwhere flatnonzero compress extract": "its shape would depend on encrypted values; use "
        "np.where with three arguments",
        "item tolist": "the server never sees its values; return it, and decrypt",
    }.items()
    for name in names.split()
}


def _reason(name: str) -> str:
    return _REASONS.get(
        name,
        "Comte has no encrypted form of it; write it with other operations, or use comte.elementwise if it is smooth",
    )


def _call(name: str, function: Callable[..., Any] | None, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if function is None:
        raise UnsupportedError(f"np.{name} cannot take an encrypted tensor: {_reason(name)}")
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise UnsupportedError(f"np.{name} of an encrypted tensor: {error}; keep to its basic arguments") from None
    try:
        return function(*arguments, **keywords)
    except (ValueError, IndexError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"np.{name}: {error}") from None
