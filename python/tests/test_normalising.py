"""Softmax, masks and normalisations, as NumPy code spells them."""

import numpy as np
import pytest

import comte
from support import assert_close, refused

TOKENS = 6
RNG = np.random.default_rng(0)
X = RNG.normal(0, 2, (65, TOKENS, TOKENS))
MASKS = (np.arange(TOKENS) < RNG.integers(1, TOKENS + 1, (65, 1))).astype(float)
PAST = np.tri(TOKENS, dtype=bool)


def softmax(scores):
    exponentials = np.exp(scores - scores.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def compiled(function, masks=MASKS):
    traced = comte.function(x=comte.Tensor(X.shape[1:]), mask=comte.Tensor((TOKENS,)))(function)
    return traced.compile(calibrate=(X[1:], masks[1:]), target_error=2e-3, insecure_ring=9)


def polynomials(program):
    return sum(operation.degree is not None for operation in program.operations)


@pytest.mark.parametrize(
    "masked",
    [
        lambda x, mask: x + (1 - mask) * -1e4,
        lambda x, mask: x - 1e9 * (1 - mask[None, :]),
        lambda x, mask: x * mask + (1 - mask) * np.finfo(np.float32).min,
        lambda x, mask: np.where(mask > 0.5, x, -np.inf),
        lambda x, mask: np.where(mask == 0, -1e9, x),
        lambda x, mask: np.where(PAST, x, -1e9) + np.where(mask != 0, 0, -1e9),
        lambda x, mask: np.where(PAST & (mask == 1), x, -1e30),
    ],
)
def test_an_encrypted_mask_costs_no_polynomial(masked):
    def shares(x, mask):
        return softmax(masked(x, mask))

    program = compiled(shares)
    assert polynomials(program) == 3, program.explain()
    assert_close(program.simulate(X[0], MASKS[0]), shares(X[0], MASKS[0]), 2e-3)


def test_a_row_may_be_all_masked_if_no_result_depends_on_it():
    def attention(x, mask):
        return softmax(x + (1 - mask[:, None] * mask) * -1e9) @ x / 4

    def pooled(x, mask):
        return mask @ attention(x, mask) / TOKENS

    def next_token(x, mask):
        first = softmax(np.where(PAST & (mask == 1), x, -1e9)) @ x / 4
        return np.cumsum(first * mask[:, None], 0)[-1] / TOKENS

    with refused(comte.RangeError, "all masked"):
        compiled(attention)
    short = MASKS.sum(1).argmin()
    for function, masks in [(pooled, MASKS), (next_token, MASKS[:, ::-1])]:
        assert_close(compiled(function, masks).simulate(X[0], masks[short]), function(X[0], masks[short]), 2e-3)


@pytest.mark.parametrize(
    "normalised",
    [
        lambda x, mask: (x - x.mean(-1, keepdims=True)) / (x.std(-1, keepdims=True) + 1e-6),
        lambda x, mask: x * (np.mean(x**2, -1, keepdims=True) + 1e-6) ** -0.5,
        lambda x, mask: x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-12),
        lambda x, mask: (x * mask[:, None]).sum(0) / np.clip(mask.sum(), 1e-9, None),
    ],
)
def test_a_divisor_is_one_polynomial(normalised):
    program = compiled(normalised)
    assert polynomials(program) == 1, program.explain()
    assert_close(program.simulate(X[0], MASKS[0]), normalised(X[0], MASKS[0]), 2e-3)
