"""Python functions over encrypted tensors."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _counting, _native, _numpy  # noqa: F401 (`_counting` and `_numpy` register NumPy's functions)
from ._arguments import expect, wholes
from ._compiling import Options, Samples, compiled
from ._domains import Frozen, checked_bounds, checked_step, domain
from ._errors import Error, InputError, UnsupportedError
from ._program import Program
from ._traced import Recording, Traced

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, init=False)
class Tensor:
    """Declares an encrypted argument of a `function`.

    Attributes:
        shape: The length of each axis.
        bounds: The least and the greatest value. They are public. Without them, calibrate.
        step: What every value is a whole multiple of: 1 for whole numbers, 0.01 for cents. The client refuses any
            other value. Comparisons are then exact, and so are counts and totals.

    Each bound and the step may be an array that broadcasts to the shape, so that every column has its own. A column
    whose step is 0 may have any value.
    """

    shape: tuple[int, ...]
    bounds: tuple[Frozen, Frozen] | None
    step: Frozen | None = None

    def __init__(
        self,
        shape: int | Sequence[int],
        bounds: tuple[ArrayLike, ArrayLike] | None = None,
        step: ArrayLike | None = None,
    ) -> None:
        object.__setattr__(self, "shape", wholes(shape, "a length in the shape", 1))
        object.__setattr__(self, "bounds", checked_bounds(bounds))
        object.__setattr__(self, "step", checked_step(step))

    def _traced(self, recording: Recording, name: str) -> Traced:
        traced = Traced(recording, recording.trace.input(name, self.shape, domain(self.bounds, self.step)))
        traced._greatest = None if self.bounds is None else np.array(self.bounds[1])
        return traced


class Function:
    """A Python function with its encrypted arguments declared, from `function`."""

    def __init__(self, body: Callable[..., Any], inputs: dict[str, Tensor]) -> None:
        functools.update_wrapper(self, body)
        signature = inspect.signature(body)
        try:
            signature.bind(**inputs)
        except TypeError as error:
            raise InputError(f"the function does not fit its declaration ({error}); declare each argument") from None
        # Inputs are in the function's own order, whatever the declaration's.
        names = [name for name in signature.parameters if name in inputs]
        self._body, self._inputs = body, {name: inputs[name] for name in [*names, *inputs]}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Calls the function itself: on arrays for the exact result, or on the tensors of another traced function."""
        return self._body(*arguments, **keywords)

    def compile(self, calibrate: Samples | None = None, **options: Unpack[Options]) -> Program:
        """Traces the function, and chooses its parameters, packing, polynomials, bootstraps and keys.

        Plain values that it reads, such as weights, become part of the program as they are now.

        Args:
            calibrate: Typical inputs along a first axis; for several inputs, a tuple or a dict of such arrays. Every
                tensor's range is then what they show, with a margin, which is far tighter than what bounds allow.
                The program suits only inputs like them, and reveals their ranges.
            **options: See `Options`.

        Raises:
            UnsupportedError: The function does something that cannot be done under encryption.
            RangeError: An operation may be given a value outside its domain.
            ParameterError: No secure parameters meet the target error.
        """
        recording = Recording()
        model = self._record(recording)
        try:
            return compiled(model, calibrate, options)
        except Error as error:
            raise error from recording.failure

    def _record(self, recording: Recording) -> _native.Model:
        try:
            returned = self._body(**{name: tensor._traced(recording, name) for name, tensor in self._inputs.items()})
        except ValueError as error:
            # When `array[i] = tensor` is refused, NumPy hides the refusal behind an error of its own.
            if type(error) is ValueError and isinstance(error.__cause__, UnsupportedError):
                raise error.__cause__.with_traceback(error.__traceback__) from None
            raise
        outputs = returned if isinstance(returned, (tuple, list)) else [returned]
        if not any(isinstance(output, Traced) for output in outputs):
            found = type(returned).__name__
            raise InputError(f"the function returned {found}; return an encrypted tensor, or a tuple of them")
        numbered = ["output"] if len(outputs) == 1 else [f"output_{index}" for index in range(len(outputs))]
        names = getattr(returned, "_fields", numbered)
        return recording.trace.finish([(name, recording.handle(o)) for name, o in zip(names, outputs, strict=True)])

    def __reduce__(self) -> str | tuple[Any, ...]:
        # As a decorator it has taken the body's name, so pickle could not find the body.
        name: str = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Function, (self._body, self._inputs)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{name}{list(tensor.shape)}" for name, tensor in self._inputs.items())
        return f"<comte.Function {getattr(self, '__name__', '')}({inputs})>"


def function(*misplaced: None, **inputs: Tensor) -> Callable[[Callable[..., Any]], Function]:
    """A decorator that declares each encrypted argument of a function, so that it can be compiled.

    The function is written with NumPy, and returns a tensor or a tuple of them. The fields of a named tuple name
    the outputs.

    >>> @function(x=Tensor((8, 3), bounds=(0, 1)))
    ... def spread(x):
    ...     return x.var(axis=0)
    """
    remedy = "write @comte.function(x=comte.Tensor(shape, bounds=(low, high)))"
    if misplaced or not inputs:
        raise InputError(f"the function's arguments are not declared by name; {remedy}")
    declared = {name: expect(tensor, Tensor, remedy) for name, tensor in inputs.items()}
    return lambda body: Function(body, declared)
