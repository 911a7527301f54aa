"""A result is within its stated error, or comes with a warning or an exception."""

import numpy as np
import pytest
import torch

import comte
from random_programs import tally
from support import assert_close, compiled, refused, run_encrypted, uniform

pytestmark = pytest.mark.filterwarnings("error::comte.AccuracyWarning")


def calibrated(body, samples, **options):
    return comte.function(x=comte.Tensor(samples.shape[1:]))(lambda x: body(x)).compile(
        samples, **{"insecure_ring": 8} | options
    )


def assert_right(program, body, x, most):
    assert program.report.expected_error <= most
    for found in (program.simulate(x), run_encrypted(program, x)):
        assert_close(found, body(np.asarray(x, float)), program.report.expected_error)


def incomes_and_shares(count):
    rng = np.random.default_rng(0)
    return np.column_stack([rng.uniform(2e4, 1.5e5, count), rng.uniform(0, 1, count)])


def test_a_batch_is_normalised_along_the_same_axis_as_one_sample():
    program, x = compiled(lambda x: x * 1, (3, 3), batch=2, mean=[0, 0.5, 1]), uniform((2, 3, 3))
    assert_close(program.simulate(x), x - [0, 0.5, 1], 1e-4)


def test_a_count_under_a_stated_target_needs_no_large_scale():
    program = compiled(lambda x: (x > 0.7).sum(), 50_000, insecure_ring=None, resolution=0.18, target_error=0.4)
    assert program.report.scale_bits == 30


def test_a_small_column_is_compared_as_finely_as_a_large_one():
    program = calibrated(lambda x: x > [50_000, 0.5], incomes_and_shares(200))
    for row, expected in [([80_000, 0.9], [1, 1]), ([49_000, 0.51], [0, 1]), ([50_000, 0.5], [0, 0])]:
        assert run_encrypted(program, row).tolist() == expected


def test_unscaled_columns_are_as_precise_as_scaled_ones():
    rows, weights = incomes_and_shares(200) * [1, 8], np.array([-1e-5, 0.5])
    raw = calibrated(lambda x: comte.sigmoid(x @ weights), rows)
    scaled = calibrated(lambda x: comte.sigmoid(x @ [-1, 0.5]), rows * [1e-5, 1])
    assert_right(raw, lambda x: comte.sigmoid(x @ weights), rows[0], max(1e-6, scaled.report.expected_error))


@pytest.mark.parametrize(
    ("body", "bounds", "x"),
    [
        (lambda x: np.where(x > 0, 1000, 0), (0, 1e5), [0, 5, 20, 500]),
        (lambda x: x.var() > 1, (-100, 100), [0, 2, -2, 2.2]),
    ],
)
def test_a_value_in_a_gap_gets_a_result_and_a_warning(body, bounds, x):
    program = compiled(body, 4, bounds)
    ((name, width),) = program.report.gaps
    assert "test_honesty.py" in name and width > 5 and "cannot decide differences under" in str(program)
    for run in (program.simulate, lambda x: run_encrypted(program, x)):
        with pytest.warns(comte.AccuracyWarning, match="too close to tell apart"):
            assert np.shape(run(x)) == np.shape(body(np.array(x)))
    with pytest.warns(comte.AccuracyWarning, match="sample 1, and 1 more"):
        program.simulate_many([np.zeros(4), x, x])
    assert_right(compiled(body, 4, bounds, resolution=0.5), body, x, 1)


def test_a_tie_of_operands_that_are_too_inexact_gets_a_warning():
    program = compiled(lambda x: np.linalg.norm(x / (100 + x * x / 100), axis=-1) <= 0, (9, 2), (-100, 100))
    assert run_encrypted(program, np.full((9, 2), 50)).tolist() == [0] * 9
    with pytest.warns(comte.AccuracyWarning, match="too close to tell apart"):
        run_encrypted(program, np.zeros((9, 2)))


@pytest.mark.parametrize("body", [lambda x: x >= 1, lambda x: x > 99_999, lambda x: x * x[::-1] >= 1e5])
def test_zeros_and_bounds_do_not_pass_for_ties(body):
    assert_right(compiled(body, 4, (0, 1e5)), body, [0, 0, 1e5, 1e5], 0.01)


def test_a_large_table_is_warned_of_only_when_unusually_many_values_are_undecided():
    program = compiled(lambda x: (x > 0.5).sum(), 20_000, (0, 1), insecure_ring=12)
    x = np.random.default_rng(1).uniform(size=20_000)
    assert_right(program, lambda x: (x > 0.5).sum(), x, 100)
    x[:300] = 0.5002
    with pytest.warns(comte.AccuracyWarning):
        run_encrypted(program, x)


def test_a_stated_target_holds_at_the_worst_input():
    program = compiled(np.linalg.norm, 1000, target_error=0.02, insecure_ring=11)
    assert_right(program, np.linalg.norm, np.zeros(1000), 0.02)
    with refused(comte.ParameterError, "above the target of 0.001"):
        compiled(np.linalg.norm, 1000, target_error=1e-3)


@pytest.mark.parametrize("value", [0.41, 0.45, 0.6, 1.0])
def test_decryption_sees_a_value_leave_its_range(value):
    samples = np.random.default_rng(0).normal(0, 0.25, (200, 16))
    program = calibrated(lambda x: np.tanh(x.sum()), samples)
    assert_right(program, lambda x: np.tanh(x.sum()), samples[0], 1e-4)
    with refused(comte.RangeError, "left the range") as caught:
        run_encrypted(program, np.full(16, value))
    assert "calibrate with samples" not in str(caught.value)


def test_it_sees_that_at_a_bootstrap_too_and_not_if_alarms_are_off():
    def powers(x):
        return ((x.sum() ** 2) ** 2) ** 2 * x[0]

    samples, unusual = uniform((200, 16)), np.full(16, 1.0)
    program = calibrated(powers, samples, max_depth=2)
    assert program.report.bootstraps
    run_encrypted(program, samples[0])
    with refused(comte.RangeError, "left the range"):
        run_encrypted(program, unusual * 0.6)

    silent = calibrated(lambda x: comte.relu(x.sum() + 20), samples, alarms=False, bounds=(-3, 3))
    assert run_encrypted(silent, np.full(16, -2.0)) < -11
    with refused(comte.RangeError, "left the range"):
        run_encrypted(calibrated(lambda x: comte.relu(x.sum() + 20), samples, bounds=(-3, 3)), np.full(16, -2.0))


def test_a_cheap_program_is_precise():
    def dot(x):
        return x[0] @ x[1]

    assert_right(compiled(dot, (2, 65_536), insecure_ring=None), dot, uniform((2, 65_536)), 1e-3)


def test_a_networks_error_is_well_below_the_differences_of_its_outputs():
    first, second, samples = uniform((16, 32), 1), uniform((32, 3), 2), uniform((400, 16))

    def network(x):
        return comte.relu(x @ first) @ second * 3e-4 + [0.02, 0.005, 0.012]

    assert_right(calibrated(network, samples), network, samples[0], network(samples).std(0).min() / 4)


def test_useless_bounds_get_a_warning_that_names_where_they_grew():
    def descent(x):
        weights = np.zeros(2)
        for _ in range(10):
            weights = weights - 0.1 * x[:, :2].T @ (x[:, :2] @ weights - x[:, 2]) / 32
        return weights

    with pytest.warns(comte.AccuracyWarning, match=r"have grown to .* in \"test_honesty.py:\d+\".*calibrate"):
        compiled(descent, (32, 3), (-10, 10))
    samples = np.random.default_rng(0).normal(size=(50, 32, 3))
    assert_right(calibrated(descent, samples), descent, samples[0], 0.01)


@pytest.mark.parametrize(
    ("body", "bounds"),
    [
        (lambda x: np.exp(-x * x), (-100, 100)),
        (lambda x: x / (2 * x), (0.01, 0.1)),
        (lambda x: np.minimum(x, 100) > 100, (0, 200)),
    ],
)
def test_ordinary_formulas_are_not_refused(body, bounds):
    assert_right(compiled(body, 5, bounds), body, np.linspace(*bounds, 5), 1e-3)


def test_cross_entropy():
    def loss(z):
        return np.log(comte.softmax(z))

    samples = np.random.default_rng(0).normal(0, 3, (200, 10))
    program = calibrated(loss, samples[1:])
    assert_close(program.simulate(samples[0]), loss(samples[0]), 0.02)


def test_advice_for_a_calibrated_program_does_not_say_to_calibrate():
    with pytest.raises(comte.ParameterError) as caught:
        calibrated(np.abs, uniform((20, 4)), target_error=1e-13)
    assert "calibrate with" not in str(caught.value)


def test_random_programs_with_bounds_are_never_silently_wrong():
    counts = tally(range(40), is_calibrated=False)
    assert counts["program", "compiled"] >= 38
    for runs in ("awkward, simulated", "awkward, encrypted"):
        assert (counts[runs, "wrong"], counts[runs, "raised"]) == (0, 0)
        assert counts[runs, "right"] > 30 * counts[runs, "warned"]


def test_noise_does_not_take_a_sign_off_the_real_axis_at_the_end_of_its_interval():
    def body(x):
        kept = np.where(x >= 33333, x, -1e5)
        return np.abs(np.minimum(kept, kept[::-1]) - 33333)

    program = compiled(body, 100, (0, 1e5))
    for seed in range(10):
        assert_right(program, body, np.random.default_rng(seed).choice([0, 1e5], 100), 500)


@pytest.mark.parametrize("body", [lambda x: np.maximum(x, 0), lambda x: np.clip(x, 0, 5), lambda x: np.maximum(x, 5)])
def test_a_corner_that_no_input_can_pass_costs_nothing(body):
    program = compiled(body, 3, (0, 5))
    assert program.report.depth <= 2
    assert_right(program, body, [0, 2.5, 5], 1e-2)


def test_calibrated_random_programs_accept_typical_inputs_and_are_hardly_ever_silently_wrong():
    counts = tally(range(40), is_calibrated=True)
    assert counts["typical, encrypted", "right"] > 300 and counts["typical, encrypted", "raised"] <= 1
    assert counts["awkward, encrypted", "right"] > 200 and counts["awkward, encrypted", "wrong"] == 0


@pytest.mark.parametrize("penalty", [-1e9, -np.inf])
def test_masked_scores_take_no_part_in_a_softmax(penalty):
    def attention(x):
        return comte.softmax(np.where(np.tri(4, dtype=bool), x @ x.T, penalty)) @ x

    samples = uniform((64, 4, 3))
    assert_right(calibrated(attention, samples), attention, samples[0], 0.01)


@pytest.mark.parametrize("bias", [[0, -20200, 1], [0, -20200, 0]])
def test_a_large_bias_that_the_score_makes_up_for_is_no_mask(bias):
    def body(x):
        return comte.softmax(x * [0, 10, 0] + bias) * 2

    years = np.linspace(2019.5, 2020.5, 64)[::-1, None]
    for program in (compiled(body, 1, (2019.5, 2020.5)), calibrated(body, years)):
        assert_right(program, body, [2020.3], 0.01)


def test_causal_attention_from_pytorch():
    class Attention(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)

    samples = uniform((64, 1, 4, 3))
    program = comte.from_torch(Attention(), calibrate=torch.tensor(samples).float(), insecure_ring=8)
    assert_close(run_encrypted(program, samples[0]).ravel(), Attention()(torch.tensor(samples[0])).ravel(), 0.01)


def test_a_comparison_that_no_sample_passes_is_still_made():
    samples = np.random.default_rng(0).normal(60, 12, (200, 4))
    program = calibrated(lambda x: x.sum() < 60, samples, bounds=(0, 120))
    assert [run_encrypted(program, np.full(4, value)) for value in (60, 10)] == [0, 1]


def test_a_polynomial_whose_result_cancels_can_still_be_watched():
    def body(x):
        largest = (x * x).max(keepdims=True)
        return largest <= largest[::-1]

    samples = np.random.default_rng(0).normal(size=(200, 3))
    assert run_encrypted(calibrated(body, samples), samples[0]).tolist() == [1]


def test_a_calibrated_formula_states_its_error_for_unusual_inputs_too():
    def body(x):
        return np.abs(x - 4).sum() ** 2

    program = calibrated(body, np.random.default_rng(0).normal(4, 0.6, (200, 8)), bounds=(1.25, 6.75))
    assert_right(program, body, np.full(8, 1.25), 1)


@pytest.mark.parametrize(
    "body",
    [lambda x: np.tanh(np.maximum(120 * x, 120).var(keepdims=True) / 2e4), lambda x: np.sin(x * [0, 1] + [1e6, 0])],
)
def test_a_function_of_a_constant_is_right(body):
    assert_right(compiled(body, 2, (0, 1)), body, [0.3, 1], 1e-3)
