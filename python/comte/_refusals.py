"""Why a function of NumPy's cannot take an encrypted tensor, and what to do instead."""

from typing import Any

import numpy as np

_FIT_A_POLYNOMIAL = "Comte has no encrypted form of it; where it is smooth, use comte.elementwise"
_REWRITE = "Comte has no encrypted form of it; write it with other operations, or apply it after decryption"

_REASONS_BY_GROUP = {
    "isclose allclose array_equal": "write np.all(abs(a - b) < gap), or np.all(a == b) for values with a step",
    "floor ceil rint round around trunc fix floor_divide remainder fmod divmod modf signbit": (
        "it jumps, and only continuous functions and comparisons can be approximated; apply it after decryption"
    ),
    "searchsorted digitize argpartition": (
        "the server cannot see which element is which; return the values, and apply it after decryption"
    ),
    "nonzero unique argwhere flatnonzero compress extract": (
        "its shape would depend on encrypted values; use np.where with three arguments"
    ),
    "item tolist": "the server never sees its values; return it, and decrypt",
    "isnan isinf isfinite nan_to_num": "encrypted values are always finite; leave it out",
    "solve lstsq tensorsolve": (
        "Comte has no encrypted solver; for a plain matrix a, write np.linalg.pinv(a) @ b, and for an encrypted one, "
        "take a fixed number of gradient steps or solve after decryption"
    ),
    "inv pinv det slogdet cholesky qr svd eig eigh eigvals eigvalsh matrix_rank": (
        "factoring a matrix takes decisions on its values; use a fixed number of steps of an iterative method, or "
        "apply it after decryption"
    ),
    "fft ifft rfft irfft fft2 ifft2 fftn ifftn": (
        "traced tensors are real, so it has no encrypted form; multiply by the real and imaginary parts of its matrix"
    ),
    "append insert put put_along_axis copyto fill place putmask at": (
        "tensors are not changed or grown in place; build a new one with np.stack, np.concatenate or np.where"
    ),
    "reduce accumulate": "use the function for the whole reduction, such as np.sum, np.max or np.cumsum",
    "sinc i0": _FIT_A_POLYNOMIAL,
}
_REASONS = {name: text for names, text in _REASONS_BY_GROUP.items() for name in names.split()}


def reason(name: str, is_elementwise: bool = False) -> str:
    """For the function or method of this bare name. `is_elementwise` says that it maps each number to one number."""
    return _REASONS.get(name, _FIT_A_POLYNOMIAL if is_elementwise else _REWRITE)


def public_name(function: Any) -> str:
    """The name by which users call it, such as `np.linalg.solve`."""
    name: str = function.__name__
    if getattr(np, name, None) is function:
        return f"np.{name}"
    # SciPy's universal functions know no module.
    package, _, rest = (getattr(function, "__module__", None) or "").partition(".")
    return f"np.{rest}.{name}" if package == "numpy" and rest else name
