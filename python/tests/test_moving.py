"""Functions that only move elements put each where NumPy does, and trace large tensors without touching them."""

import tracemalloc

import numpy as np
import pytest

import comte
from comte._functions import _traced_or_exact
from support import assert_close, compiled, refused

X = np.arange(24.0).reshape(2, 3, 4)
NAMES = {"np": np, "windows": np.lib.stride_tricks.sliding_window_view}

MOVES = """
    x[1]; x[-1, 2, -3]; x[()]; x[...]; x[..., 1]; x[0, ..., None, ::-2]; x[None, :, None]; x[:, 1:, -9:9]; x[:, 2:0:-1]
    x[np.int64(1), ::5]; x[:, :, ::-10**30]; x[0, 0, 0][None]; x[:, [2, 2, -3]]; x[1:, ::-1, np.array([[3], [0]])]
    x[:, np.array([True, False, True]), 1:]; x[[0, 1], :, [3, 0]]; x[0, :, [1, 2]]; x[..., [1]]; x[None, [1]]; x[True]
    x[np.eye(2, 3) > 0]; x[np.array(1)]; x[:, range(2)]; x[np.ix_([1], [2, 0])]; np.concatenate([x[:0], x[5:], x[1:]])
    x.reshape(4, -1); x.reshape((6, 4), order="F"); np.reshape(x, 24, "F"); x.ravel("F"); x.flatten("K"); x.copy()
    np.squeeze(x[:1, :, :1]); x[:1].squeeze(0); np.expand_dims(x, (0, -1)); np.atleast_1d(x[0, 0, 0])
    np.atleast_2d(x[0, 0]); np.concatenate(np.atleast_2d(x[0, 0], [5, 6, 7, 8]))
    x.T; x.transpose(1, -1, 0); x.transpose([0, 1, 2]); np.transpose(x, axes=(2, 0, 1)); x.swapaxes(0, -1)
    np.moveaxis(x, 0, -1); np.moveaxis(x, (0, 1), (2, 0)); x[0, 0, 0].T; x[:1, :1].T
    np.broadcast_to(x[:, :1], (2, 2, 5, 4)); np.broadcast_to(x[0, 0, 0], 3); np.tile(x, 2); np.tile(x[0], (2, 1, 3))
    np.tile(x[0, 0, 0], 2); np.repeat(x, 2); x.repeat(3, 1); x.repeat([2], -1); np.repeat(x, [1, 0, 2], axis=1)
    np.flip(x); np.flip(x, (0, -1)); np.flipud(x); np.fliplr(x); np.rot90(x); np.rot90(x, 2); np.rot90(x, -1, (2, 1))
    np.roll(x, 5); np.roll(x, -1, 1); np.roll(x, (1, 2), (0, -1)); np.roll(x, 1, (2, 2)); np.roll(x, (1, 2))
    np.split(x, 2, -1)[1]; np.split(x, [1, -1], axis=2)[1]; np.array_split(x, 3, 2)[1]; np.hsplit(x, 3)[2]
    np.hsplit(x[0, 0], 2)[1]; np.vsplit(x, 2)[1]; x.take([[23], [-2]]); x.take(1, 1); np.take(x, [7], 2, mode="wrap")
    np.delete(x, 1, 1); np.delete(x, slice(2, None)); x.diagonal(); x.diagonal(1, 1, 2); x.diagonal(-1, 2, 0)
    x.diagonal(2, 1, 2); x.diagonal(-2, 1, 2); windows(x, 2, -1); windows(x[0], (2, 2))
    np.take_along_axis(x, np.zeros((2, 1, 4), int), 1); np.pad(x, (1, 2), "edge"); np.pad(x, 4, "reflect")
    np.pad(x, [(0, 0), (5, 1), (0, 2)], "wrap"); np.pad(x, 3, "symmetric")
"""
MISTAKES = """
    x[2]; x[0, 0, 0, 0]; x[:, [3]]; x[..., ...]; x[:, [True]]; x[[0.5]]; x[::0]; x.reshape(5); x.transpose(0, 0, 1)
    x.squeeze(0); np.broadcast_to(x, (3, 4)); np.split(x, 5); np.flip(x, 3); np.roll(x, 1, 3); x.repeat(-1)
    x.repeat([1, 2], 1); np.tile(x, -1); x.take(24); x.diagonal(0, 1, 1); np.rot90(x, 1, (0, 0))
"""
WITHOUT_WORK = """
    x.reshape(-1); x.reshape(500, -1, order="F"); x.ravel(); x.copy(); x[None]; np.expand_dims(x, 1); x.T
    np.moveaxis(x, 0, 1); x[1:, ::2]; x.ravel()[::-1]; x[:, [3, 1]]; np.broadcast_to(x, (2, 1000, 1000)); np.tile(x, 2)
    x.repeat(2); np.flip(x); np.roll(x, 1); np.split(x.ravel(), 2)[0]; np.stack([x, x]); x.sum(1, keepdims=True)
    np.pad(x, 1, "edge"); x.diagonal()
"""
TOO_LARGE = """
    np.broadcast_to(x, (10**9, 4)); np.tile(x, (10**5, 10**5)); x.repeat(10**10); x.repeat([10**10] * 4)
    np.pad(x, 10**10); np.pad(x, 10**10, "edge"); x + np.broadcast_to(1, (10**10, 4))
    x[None][np.zeros((10**5, 1), int), np.zeros(10**5, int)]; windows(np.tile(x, 10**5), 10**5)
"""


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def function_of(expression):
    return eval(f"lambda x: {expression}", NAMES)


def trace(expression, shape):
    recording = comte._traced.Recording()
    return function_of(expression)(comte.Traced(recording, recording.trace.input("x", shape, comte._native.Domain())))


@pytest.mark.parametrize("expression", cases(MOVES))
def test_each_element_goes_where_numpy_puts_it(expression):
    move = function_of(expression)
    assert_close(_traced_or_exact(X, move), move(X), 0)


@pytest.mark.parametrize("expression", cases(MISTAKES))
def test_what_numpy_refuses_is_an_input_error(expression):
    with pytest.raises((ValueError, IndexError)):
        function_of(expression)(X)
    with pytest.raises(comte.InputError):
        trace(expression, X.shape)


def test_a_moved_mask_is_still_a_mask():
    assert trace("np.tile(np.roll((x > 0.5).T[::-1], 1), 2)[[0]].ravel()", X.shape).dtype == bool


@pytest.mark.parametrize("expression", cases(WITHOUT_WORK))
def test_python_allocates_nothing_for_each_of_a_million_elements(expression):
    tracemalloc.start()
    try:
        trace(expression, (1000, 1000))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200_000


@pytest.mark.parametrize("expression", cases(TOO_LARGE))
def test_a_result_beyond_the_limit_gets_the_limits_own_message(expression):
    with refused(comte.InputError, "exceeds the limit of"):
        compiled(function_of(expression))
