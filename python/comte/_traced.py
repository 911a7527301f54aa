"""The value that a traced function computes with. Other modules give it NumPy's functions."""

from __future__ import annotations

import contextlib
import inspect
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arguments import interval, pack, reals
from ._errors import InputError, UnsupportedError
from ._indexing import is_basic, picked, sliced, stand_in
from ._refusals import public_name, reason

F = TypeVar("F", bound=Callable[..., Any])

# NumPy's functions that work on traced tensors. Universal functions are known by name, so that SciPy's need no import.
UFUNCS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


def implements(*functions: Callable[..., Any]) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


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
        if isinstance(value, np.ndarray):
            # A broadcast array may be far larger than its memory.
            _native.check_size(value.shape)
        return self.trace.constant(pack(reals(value, "an operand")))


def combined(operands: Sequence[Any], operation: Callable[[list[_native.Tensor]], _native.Tensor]) -> Traced:
    """Records one of Rust's operations. At least one operand is traced, and the others become constants."""
    recording = next((operand._recording for operand in operands if isinstance(operand, Traced)), None)
    if recording is None:
        raise UnsupportedError("an encrypted tensor is given where a setting is expected; give a plain value there")
    recording.label()
    return Traced(recording, operation([recording.handle(operand) for operand in operands]))


def unary(x: Any, /, operation: Callable[[_native.Tensor], _native.Tensor]) -> Traced:
    return combined([x], lambda tensors: operation(tensors[0]))


def binary(a: Any, b: Any, /, operation: Callable[[_native.Tensor, _native.Tensor], _native.Tensor]) -> Traced:
    return combined([a, b], lambda tensors: operation(tensors[0], tensors[1]))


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
    A comparison is exact for operands with a `step`, which `==` and `!=` need. Otherwise equal operands are right, and
    those that differ by less than its gap in the `Report` give something between 0 and 1, with an `AccuracyWarning`.
    """

    __pandas_priority__ = 10_000

    def __init__(self, recording: Recording, handle: _native.Tensor) -> None:
        self._recording, self._handle, self._shape = recording, handle, tuple(handle.shape())
        # Whether NumPy's result would be boolean.
        self._is_mask = False
        # The declared upper bounds, for an input's own elements. They broadcast to its shape.
        self._greatest: Any = None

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

        It must hold for every input within the declared bounds, or for the samples if there are any. Decryption
        refuses a result that a broken promise has harmed, and simulation names the operation.
        """
        return unary(self, lambda tensor: tensor.assume_bounds(*interval((low, high))))

    def astype(self, dtype: Any) -> Traced:
        """The same numbers, for a floating-point type. The result of a comparison also takes an integer type."""
        if np.dtype(dtype).kind not in ("fiu" if self._is_mask else "f"):
            raise UnsupportedError(f"an encrypted value cannot be rounded to {np.dtype(dtype)}; keep it as a float")
        return Traced(self._recording, self._handle)

    def reshape(self, *shape: Any, order: str = "C") -> Traced:
        """As `numpy.reshape`."""
        array: Any = stand_in(self.shape)
        with self._checked_by_numpy():
            wanted = array.reshape(*shape, order=order).shape
        if order in ("F", "f"):
            return self.T.reshape(wanted[::-1]).T
        return self._moved(lambda tensor: tensor.reshape(wanted))

    def transpose(self, *axes: Any) -> Traced:
        """As `numpy.transpose`."""
        return self._transposed(lambda array: array.transpose(*axes))

    def clip(self, min: Traced | ArrayLike | None = None, max: Traced | ArrayLike | None = None) -> Traced:
        """As `numpy.clip`."""
        clipped: Traced = self.__array_function__(np.clip, (), (self, min, max), {})
        return clipped

    sum, mean, var, std, prod = _methods(np.sum, np.mean, np.var, np.std, np.prod)
    max, min, cumsum, dot, trace = _methods(np.max, np.min, np.cumsum, np.dot, np.trace)
    ravel, flatten, copy, squeeze = _methods(np.ravel, np.ravel, np.copy, np.squeeze)
    swapaxes, diagonal, repeat, take = _methods(np.swapaxes, np.diagonal, np.repeat, np.take)
    any, all, argmax, argmin, argsort = _methods(np.any, np.all, np.argmax, np.argmin, np.argsort)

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
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, Traced) for part in parts):
            raise UnsupportedError("an index is encrypted, so the server cannot know what to take; use np.where")
        with self._checked_by_numpy():
            take = sliced if all(map(is_basic, parts)) else picked
            taken = self._moved(lambda tensor: take(tensor, parts))
        if np.size(self._greatest) > 1:
            taken._greatest = np.broadcast_to(self._greatest, self.shape)[index]
        return taken

    def _moved(self, operation: Callable[[_native.Tensor], _native.Tensor]) -> Traced:
        """Records an operation that only moves elements, so that a mask stays one."""
        moved = unary(self, operation)
        moved._is_mask = self._is_mask
        moved._greatest = None if self._greatest is None else np.max(self._greatest)
        return moved

    def _transposed(self, transpose: Callable[[Any], Any]) -> Traced:
        """Orders the axes as `transpose` orders an array's."""
        # It has one element, and each axis has its own number as its stride.
        numbered = np.lib.stride_tricks.as_strided(np.zeros(1, bool), [1] * self.ndim, range(self.ndim))
        with self._checked_by_numpy():
            axes = transpose(numbered).strides
        return self._moved(lambda tensor: tensor if axes == numbered.strides else tensor.transpose(axes))

    @contextlib.contextmanager
    def _checked_by_numpy(self) -> Iterator[None]:
        """Raises NumPy's objections to an index, a shape or an axis as Comte's errors."""
        try:
            yield
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"a tensor of shape {self.shape}: {error}") from None
        except IndexError as error:
            raise _NoSuchElement(f"a tensor of shape {self.shape}: {error}") from None

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **keywords: Any) -> Any:
        if "out" in keywords:
            raise UnsupportedError("an encrypted result cannot be written into an array; write y = y + x for y += x")
        if method != "__call__":
            raise UnsupportedError(f"{public_name(ufunc)}.{method} cannot take an encrypted tensor: {reason(method)}")
        return _call(ufunc, UFUNCS.get(ufunc.__name__), operands, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        return _call(function, FUNCTIONS.get(function), arguments, keywords)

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
        raise UnsupportedError(
            "an encrypted value cannot become a Python number or an element of a plain array; use NumPy's functions, "
            "not math's, and collect results in a list for np.stack"
        )

    __int__ = __index__ = __round__ = __float__

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise UnsupportedError(
            "an encrypted tensor cannot be changed in place; use np.stack, np.concatenate or np.where"
        )

    def __eq__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.equal, "__call__", self, other)

    def __ne__(self, other: Any) -> Any:
        return self.__array_ufunc__(np.not_equal, "__call__", self, other)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Traced' object has no attribute {name!r}")
        raise _NoSuchMethod(f"an encrypted tensor has no {name}: {reason(name)}")

    def __repr__(self) -> str:
        return f"<comte.Traced of shape {self.shape}>"


class _NoSuchElement(InputError, IndexError):
    """Is what NumPy would raise too."""


class _NoSuchMethod(UnsupportedError, AttributeError):
    """Lets `hasattr` answer."""


def _call(
    function: Any, implementation: Callable[..., Any] | None, arguments: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    name = public_name(function)
    if implementation is None:
        is_elementwise = isinstance(function, np.ufunc) and function.nin == function.nout == 1
        raise UnsupportedError(f"{name} cannot take an encrypted tensor: {reason(function.__name__, is_elementwise)}")
    try:
        inspect.signature(implementation).bind(*arguments, **keywords)
    except TypeError as error:
        raise UnsupportedError(f"{name} of an encrypted tensor: {error}; keep to its basic arguments") from None
    try:
        return implementation(*arguments, **keywords)
    except InputError:
        raise
    except (ValueError, IndexError) as error:
        raise InputError(f"{name}: {error}") from None
