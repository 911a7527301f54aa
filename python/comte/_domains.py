"""What is known of an input's values: bounds and steps, each one number or an array that broadcasts to its shape."""

from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._arguments import pack, reals
from ._errors import InputError
from ._tables import is_frame

# A number, or an array as tuples within tuples, which can be compared and hashed.
Frozen: TypeAlias = float | tuple[Any, ...]


def _frozen(values: Any) -> Frozen:
    return tuple(map(_frozen, values)) if isinstance(values, list) else float(values)


def checked_bounds(bounds: Any) -> tuple[Frozen, Frozen] | None:
    if bounds is None:
        return None
    refusal = InputError("bounds must be two finite numbers or arrays, the lower first, such as (-1, 1)")
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise refusal from None
    low, high = reals(low, "bounds"), reals(high, "bounds")
    try:
        are_in_order = np.isfinite(low).all() and np.isfinite(high).all() and (low <= high).all()
    except ValueError:
        raise InputError(f"the bounds have shapes {low.shape} and {high.shape}; give two that broadcast") from None
    if not are_in_order:
        raise refusal
    return _frozen(low.tolist()), _frozen(high.tolist())


def checked_step(step: Any) -> Frozen | None:
    if step is None:
        return None
    steps = reals(step, "step")
    if not (np.isfinite(steps).all() and (steps >= 0).all()):
        raise InputError(f"step is {step!r}; give a positive number, or 0 for a column that lies on no grid")
    return _frozen(steps.tolist())


def step_of_type(samples: Any, shape: tuple[int, ...]) -> Frozen | None:
    """1 for samples of an integer or boolean type, and for such columns of a frame."""
    if is_frame(samples):
        steps = tuple(float(dtype.kind in "iub") for dtype in samples.dtypes)
        return steps if shape[-1:] == (len(steps),) else min(steps, default=0.0)
    if hasattr(samples, "is_floating_point"):
        return float(not samples.is_floating_point())
    return float(np.asarray(samples).dtype.kind in "iub")


def domain(
    bounds: tuple[Frozen, Frozen] | None, step: Frozen | None, likely_step: Frozen | None = None
) -> _native.Domain:
    low, high, steps, likely = (
        None if part is None else pack(np.array(part, float)) for part in (*(bounds or (None, None)), step, likely_step)
    )
    return _native.Domain((low, high) if low and high else None, steps, likely)
