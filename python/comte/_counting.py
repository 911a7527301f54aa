"""NumPy's functions that count elements or test them, on traced tensors. They are exact for inputs with a step."""

import math
from typing import Any

import numpy as np

from ._arguments import axes_of, reals, whole
from ._errors import InputError, UnsupportedError
from ._traced import Traced, implements
from ._ufuncs import as_mask, condition

# Up to so many conditions are multiplied together. For more, comparing their count takes fewer levels.
_MOST_FACTORS = 32


@implements(np.count_nonzero)
def _count_nonzero(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return condition(a).sum(axis, keepdims=keepdims)


@implements(np.all)
def _all(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    count = math.prod(a.shape[axis] for axis in axes_of(axis, a.ndim))
    if count <= _MOST_FACTORS:
        return as_mask(condition(a).prod(axis, keepdims=keepdims))
    return _count_nonzero(a, axis, keepdims=keepdims) >= count


@implements(np.any)
def _any(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return ~_all(~condition(a), axis, keepdims=keepdims)


@implements(np.isin)
def _isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    rows = np.expand_dims(element, -1)
    if isinstance(test_elements, Traced):
        found = _any(test_elements.ravel() == rows, -1)
    elif (values := np.unique(reals(test_elements, "test_elements"))).size:
        found = as_mask((rows == values).sum(-1))
    else:
        found = as_mask(element * 0)
    return ~found if invert else found


def _totals(masks: Any, weights: Any) -> Any:
    """For each column of masks, its count, or the sum of its rows' weights."""
    if weights is not None and np.size(weights) != len(masks):
        raise InputError(f"there are {np.size(weights)} weights for {len(masks)} values; give one for each")
    return (masks if weights is None else masks * np.reshape(weights, (-1, 1))).sum(0)


@implements(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    """NumPy's result grows with the largest value. This one has a bin for every value that the bounds allow."""
    if np.ndim(x) != 1:
        raise InputError(f"np.bincount takes a vector, and was given shape {np.shape(x)}; use ravel")
    greatest = x._greatest if isinstance(x, Traced) else x
    length = max(whole(minlength, "minlength"), 0 if greatest is None else math.floor(np.max(greatest)) + 1)
    if length == 0:
        raise UnsupportedError("the length of np.bincount would depend on encrypted values; give minlength")
    if greatest is None:
        x = x.assume_bounds(0, length - 1)
    return _totals(np.reshape(x, (-1, 1)) == np.arange(length), weights)


@implements(np.histogram)
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None) -> Any:
    if isinstance(a, Traced) and (isinstance(bins, str) or (np.ndim(bins) == 0 and range is None)):
        raise UnsupportedError("the edges of np.histogram would depend on encrypted values; give them, or a range")
    edges = np.histogram_bin_edges([] if isinstance(a, Traced) else a, bins, range)
    column = np.reshape(a, (-1, 1))
    # Only the last bin holds its upper edge.
    beyond = np.concatenate([_totals(column >= edges[:-1], weights), _totals(column > edges[-1:], weights)])
    counts = beyond[:-1] - beyond[1:]
    return counts / np.diff(edges) / counts.sum() if density else counts, edges
