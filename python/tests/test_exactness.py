"""Whole numbers, cents and ties give NumPy's very results."""

import pickle

import numpy as np
import pandas as pd
import pytest

import comte
from support import assert_close, compiled, refused, run_encrypted

pytestmark = pytest.mark.filterwarnings("error::comte.AccuracyWarning")

AGES = np.array([30, 40, 64, 65, 65, 65, 65, 80])
KINDS = np.array([0, 3, 3, 1, 4, 3, 0, 2])


def on_a_grid(body, shape, bounds, step=1, **options):
    return comte.function(x=comte.Tensor(shape, bounds, step))(lambda x: body(x)).compile(
        **{"insecure_ring": 8} | options
    )


def both_ways(program, *inputs):
    return program.simulate(*inputs), run_encrypted(program, *inputs)


@pytest.mark.parametrize("compare", [np.greater, np.greater_equal, np.less, np.less_equal])
@pytest.mark.parametrize("step", [None, 1])
def test_ties_follow_numpy_with_or_without_a_step(compare, step):
    program = on_a_grid(lambda x: compare(x, 65).sum(), 8, (0, 120), step)
    assert both_ways(program, AGES) == (compare(AGES, 65).sum(),) * 2


def test_values_next_to_the_threshold_are_decided_on_a_wide_grid():
    program = on_a_grid(lambda x: np.where(x > 0, 1000, 0), 5, (0, 1e5))
    for found in both_ways(program, [0, 1, 5, 20, 500]):
        assert found.tolist() == [0, 1000, 1000, 1000, 1000]
    assert [width for _, width in program.report.gaps] == [0]


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x == 3,
        lambda x: (x != x[::-1]).sum(),
        lambda x: x == 2.5,
        lambda x: np.sign(x - 3),
        lambda x: np.bincount(x, minlength=5),
        lambda x: np.bincount(x, weights=x * 2, minlength=7),
        lambda x: np.isin(x, [0, 3, 9]),
        lambda x: np.isin(x[:3], x[5:], invert=True),
        lambda x: np.count_nonzero(x),
        lambda x: np.stack([np.any(x > 3), np.any(x > 4), np.all(x >= 0), x.all()]),
        lambda x: np.stack([np.any(np.tile(x, 5) == 4), np.all(np.tile(x, 5) < 4)]),
        lambda x: np.histogram(x, [0, 1, 3, 4])[0],
        lambda x: np.histogram(x, 2, range=(1, 3), weights=x)[0],
        lambda x: np.histogram(x, [-np.inf, 2, np.inf])[0],
        lambda x: np.where(x, x, 9),
        lambda x: np.argmax(x * (x < 4)),
        lambda x: x.reshape(2, 4).argmin(1, keepdims=True),
        lambda x: np.argsort(x, kind="stable"),
    ],
)
def test_counting_is_exact_on_whole_numbers(body):
    for found in both_ways(on_a_grid(body, 8, (0, 4)), KINDS):
        np.testing.assert_array_equal(found, body(KINDS), strict=False)


def test_an_edge_that_misses_a_cent_by_a_rounding_error_is_no_tie():
    amounts, edges = np.array([0.3, 0.6, 0.7, 1.0]), np.arange(11) * 0.1
    program = on_a_grid(lambda x: np.histogram(x, edges)[0], 4, (0, 1), 0.01)
    assert program.simulate(amounts).tolist() == np.histogram(amounts, edges)[0].tolist()


def test_a_total_of_many_amounts_is_right_to_the_cent_with_a_step_and_within_one_without():
    cents = np.random.default_rng(0).lognormal(9, 1, 100_000).astype(int)
    exact, plain = (on_a_grid(np.sum, 100_000, (0, 1e5), step, insecure_ring=None) for step in (0.01, None))
    assert run_encrypted(exact, cents / 100) == cents.sum() / 100
    assert_close(run_encrypted(plain, cents / 100), cents.sum() / 100, plain.report.expected_error)
    assert plain.report.expected_error < 1


def test_each_column_has_its_own_bounds_and_step():
    table = comte.Tensor((3, 3), bounds=(0, [120, 1e6, 1]), step=[1, 0.01, 0])

    @comte.function(x=table)
    def summary(x):
        return (x[:, 1] * (x[:, 0] >= 65)).sum(), x[:, 2].mean()

    program = pickle.loads(pickle.dumps(summary.compile(insecure_ring=8)))
    rows = np.array([[65, 999_999.99, 0.123], [64, 5, 0.9], [90, 0.02, 0.5]])
    for total, mean in both_ways(program, rows):
        assert total == 1_000_000.01 and abs(mean - rows[:, 2].mean()) < 1e-4
    with refused(comte.RangeError, "holds 2 at [1, 2], outside its bounds [0, 1]"):
        program.simulate(rows + [[0, 0, 0], [0, 0, 1.1], [0, 0, 0]])
    with refused(comte.RangeError, "holds 65.5 at [0, 0], which is not a multiple of its step 1"):
        comte.Client(program.client_spec()).encrypt(rows + [0.5, 0, 0])


def test_a_declaration_that_makes_no_sense_is_refused():
    with refused(comte.InputError, "step is -1"):
        comte.Tensor(3, (0, 1), -1)
    with refused(comte.InputError, "does not broadcast to [3]"):
        on_a_grid(np.sum, 3, (0, [1, 2]))
    with refused(comte.InputError, "no multiple of its step"):
        on_a_grid(np.sum, 3, (0.2, 0.8))
    with refused(comte.UnsupportedError, "declare a step"):
        compiled(lambda x: x == 0.5)
    with refused(comte.UnsupportedError, "run on the client"):
        compiled(lambda x: x.argmax() + 1)
    with refused(comte.UnsupportedError, "give them, or a range"):
        compiled(lambda x: np.histogram(x))


def test_an_integer_type_gives_a_step_where_a_comparison_needs_one():
    people = pd.DataFrame({"age": np.arange(20, 84), "share": np.linspace(0, 1, 64)})
    program = comte.function(x=comte.Tensor(2))(lambda x: x[0] == 65).compile(people, insecure_ring=8)
    assert [program.simulate([age, 0.37]) for age in (64, 65, 66)] == [0, 1, 0]
    with pytest.warns(comte.AccuracyWarning, match=r"holds 64.5 at \[0\]") as caught:
        comte.Client(program.client_spec()).encrypt([64.5, 0.37])
    assert caught[0].filename == __file__
    halves = comte.function(x=comte.Tensor(2))(lambda x: x / 2).compile(people, insecure_ring=8)
    assert_close(halves.simulate([64.5, 0.37]), [32.25, 0.185], 1e-4)


def test_covariances_and_correlations_of_unlike_columns():
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(20, 50, 3)) @ [[1, 0.5, 0], [0, 1, -1], [0, 0, 1]] * [2e4, 10, 0.1] + [5e4, 40, 0.5]
    for body in (lambda x: np.cov(x, rowvar=False), lambda x: np.corrcoef(x.T), lambda x: np.cov(x[:, 1], x[:, 2])):
        program = comte.function(x=comte.Tensor((50, 3)))(body).compile(tables[1:], insecure_ring=9)
        expected = body(tables[0])
        assert_close(run_encrypted(program, tables[0]), expected, 1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("step", "body", "x"),
    [
        (0.3, lambda x: x >= 0.9, [0.6, 0.9, 1.2]),
        (0.15, lambda x: x == 0.45, [0.3, 0.45, 0.6]),
        (0.03, lambda x: np.isin(x, [0.09, 0.33, 0.27]).sum(), [0.09, 0.33, 0.27]),
        (0.01, lambda x: x * 3 >= 0.33, [0.1, 0.11, 0.12]),
        (0.01, lambda x: x == np.float32(1.19), np.float32([1.18, 1.19, 1.2])),
        (0.01, lambda x: x >= np.float32(0.1), np.float32([0.09, 0.1, 0.11])),
        (0.1, lambda x: x < np.inf, [0, 0.1, 1.2]),
        (0.1, lambda x: x > [-np.inf, 0.1, np.inf], [0, 0.1, 1.2]),
    ],
)
def test_thresholds_are_the_decimals_that_they_stand_for(step, body, x):
    for found in both_ways(on_a_grid(body, 3, (0, 1.2), step), x):
        assert found.tolist() == body(np.asarray(x)).tolist()


def test_a_step_that_is_too_fine_gets_a_warning_and_the_finest_gap():
    with pytest.warns(comte.AccuracyWarning, match="under 1, since its operands span over 2.28 steps"):
        program = on_a_grid(lambda x: (x > 0).sum(), 4, (0, 1e7), 0.01)
    assert run_encrypted(program, [20, 20, 2, 0]) == 3


def test_a_gap_that_holds_many_samples_gets_a_warning():
    amounts = np.random.default_rng(0).lognormal(0, 4, (200, 4))
    with pytest.warns(comte.AccuracyWarning, match="% of the samples' values"):
        comte.function(x=comte.Tensor(4))(lambda x: x > 0).compile(amounts, insecure_ring=8)


def test_ties_among_whole_samples_go_to_the_first():
    samples = np.random.default_rng(0).integers(0, 8, (50, 16))
    program = comte.function(x=comte.Tensor(16))(lambda x: np.argsort(x)).compile(samples, insecure_ring=8)
    assert run_encrypted(program, samples[0]).tolist() == np.argsort(samples[0], kind="stable").tolist()
    with pytest.warns(comte.AccuracyWarning, match="expects multiples of 1"):
        program.simulate(samples[0] + 0.25)


def test_a_count_may_be_far_above_any_in_the_samples():
    samples = np.random.default_rng(0).uniform(0, 800, (50, 30))
    count = comte.function(x=comte.Tensor(30, (0, 1000)))(lambda x: (x > 900).sum())
    assert run_encrypted(count.compile(samples, insecure_ring=8), np.full(30, 950)) == 30


def test_bincount_has_the_bins_of_its_own_column():
    program = on_a_grid(lambda x: np.bincount(x[:, 0]), (3, 2), (0, [2, 1000]))
    assert run_encrypted(program, [[0, 900], [2, 5], [2, 7]]).tolist() == [1, 0, 2]


def test_a_table_of_100_000_rows_is_counted_and_averaged():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(0, 10, 100_000), rng.integers(0, 100_000, 100_000) / 100])

    def summary(x):
        groups = x[:, :1] == np.arange(10)
        return groups.sum(0), (groups * x[:, 1:]).sum(0)

    program = on_a_grid(summary, rows.shape, (0, [9, 1000]), [1, 0.01], insecure_ring=None)
    (counts, totals), expected = program.simulate(rows), summary(rows)
    assert counts.tolist() == expected[0].tolist() and totals.tolist() == expected[1].round(2).tolist()
    assert program.report.key_bytes < 100e6
