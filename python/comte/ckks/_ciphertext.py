"""An encrypted vector and its operators."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._arguments import interval, whole
from .._errors import InputError, KeysError, UnsupportedError
from .._stored import Stored
from .._waiting import wait_for
from ._plain import Matrix, vector


class Ciphertext(Stored[_native.Ciphertext], kind="Ciphertext"):
    """An encrypted vector, from a key's `encrypt`. Its length, level and bounds are public.

    Once `Evaluator.bind` has given it keys it has `+`, `-` and `*` with ciphertexts, vectors and numbers, `/` by plain
    values, `**` with a whole exponent, and `matrix @`. Results are bound too; files and pickles are not.
    """

    _evaluator: _native.Evaluator | None = None
    # NumPy and pandas leave their operators to this class.
    __array_ufunc__ = None
    __pandas_priority__ = 10_000

    def __len__(self) -> int:
        """The number of values."""
        return self._handle.facts()[0]

    @property
    def level(self) -> int:
        """The multiplications that it can still take without a bootstrap."""
        return self._handle.facts()[1]

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of its values, or of both parts of complex ones, in the worst case."""
        return self._handle.facts()[2]

    @property
    def is_real(self) -> bool:
        """Whether its values are known to be real."""
        return self._handle.facts()[3]

    def assume_bounds(self, low: float, high: float) -> Ciphertext:
        """The same ciphertext with bounds that the caller vouches for. Values outside them may give wrong results."""
        return bound(self._handle.assume_bounds(*interval((low, high))), self._evaluator)

    def rotate(self, steps: int) -> Ciphertext:
        """Moves values to the left, cyclically, as `np.roll(x, -steps)` does. The length must be a power of two."""
        return self._apply("rotate", whole(steps, "steps", -(2**31)))

    def conjugate(self) -> Ciphertext:
        """The complex conjugate of each value."""
        return self._apply("conjugate")

    def lower(self, level: int) -> Ciphertext:
        """The same values at a lower level, where the ciphertext is smaller and operations are faster."""
        return self._apply("lower", whole(level, "level"))

    def bootstrap(self) -> Ciphertext:
        """The same values at the top level. The error is relative to `bounds`, so keep them tight."""
        return self._slowly("bootstrap", None)

    def __add__(self, other: Ciphertext | ArrayLike) -> Ciphertext:
        return self._combine("add", other)

    def __mul__(self, other: Ciphertext | ArrayLike) -> Ciphertext:
        return self._combine("multiply", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Ciphertext:
        return self._apply("negate")

    def __sub__(self, other: Ciphertext | ArrayLike) -> Ciphertext:
        return (
            self._combine("subtract", other) if isinstance(other, Ciphertext) else self + -vector(other, "an operand")
        )

    def __rsub__(self, other: ArrayLike) -> Ciphertext:
        return -self + other

    def __truediv__(self, other: ArrayLike) -> Ciphertext:
        divisor = None if isinstance(other, Ciphertext) else vector(other, "the divisor")
        if divisor is None or not divisor.all():
            raise InputError("the divisor is encrypted or holds 0; approximate 1/x with a Polynomial, or change it")
        return self._combine("multiply", 1 / divisor)

    def __pow__(self, exponent: int) -> Ciphertext:
        bits, square, product = whole(exponent, "the exponent", 1), self, None
        while bits > 1:
            if bits & 1:
                product = square if product is None else product * square
            square, bits = square * square, bits >> 1
        return square if product is None else product * square

    def __rmatmul__(self, matrix: Matrix | ArrayLike) -> Ciphertext:
        return self._slowly("transform", (matrix if isinstance(matrix, Matrix) else Matrix(matrix))._handle)

    def __bool__(self) -> NoReturn:
        raise UnsupportedError("a ciphertext is neither true nor false to the server; decrypt it first")

    def __repr__(self) -> str:
        low, high = self.bounds
        return f"<comte.ckks.Ciphertext of {len(self)} values in [{low:g}, {high:g}], at level {self.level}>"

    def _combine(self, name: str, other: Any) -> Ciphertext:
        if isinstance(other, Ciphertext):
            return bound(self._handle, self._evaluator or other._evaluator)._apply(name, other._handle)
        return self._apply(name, vector(other, "an operand").astype(np.complex128).tobytes())

    def _apply(self, name: str, operand: object = None) -> Ciphertext:
        if self._evaluator is None:
            raise KeysError("the ciphertext has no keys to compute with; use evaluator.bind(ciphertext)")
        return bound(self._evaluator.apply(name, self._handle, operand), self._evaluator)

    def _slowly(self, name: str, operand: object) -> Ciphertext:
        return wait_for(name, lambda _: self._apply(name, operand))


def bound(handle: _native.Ciphertext, evaluator: _native.Evaluator | None) -> Ciphertext:
    ciphertext = Ciphertext._of(handle)
    ciphertext._evaluator = evaluator
    return ciphertext
