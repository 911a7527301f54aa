"""The scheme, one operation at a time."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse

import comte
from comte import ckks
from support import assert_close, refused, uniform


class Keys:
    def __init__(self, depth, bootstrap_bits=None, **request):
        self.secret = ckks.SecretKey(ckks.Parameters(depth, insecure_ring=10, bootstrap_bits=bootstrap_bits))
        self.evaluator = ckks.Evaluator(self.secret.evaluation_keys(**request), "cpu")

    def encrypt(self, values, bound=1):
        return self.evaluator.bind(self.secret.encrypt(values, (-bound, bound)))

    def check(self, ciphertext, expected, tolerance=1e-7):
        assert_close(self.secret.decrypt(ciphertext), expected, tolerance)


@pytest.mark.parametrize(
    "expression", ["x + y", "x - y", "x * y", "-x", "x**5", "v + x", "v - x", "x - v", "v * x", "x / 4", "0 * x + 1"]
)
def test_operators_follow_numpy(expression):
    keys, (x, y, v) = Keys(3), uniform((3, 5))
    found = eval(expression, {"x": keys.encrypt(x), "y": keys.encrypt(y), "v": v})
    keys.check(found, eval(expression))


def test_levels_take_care_of_themselves_until_none_is_left():
    keys = Keys(3)
    x = keys.encrypt(2, 4)
    total = x**3 + keys.encrypt(12, 16)
    keys.check(total, [20])
    assert (len(total), total.level, total.bounds[1], total.lower(0).level) == (1, 1, 80, 0)
    with refused(comte.ParameterError, "needs 1 level, and its operand has 0 left"):
        x.lower(0) * x


def test_large_constants_are_exact_and_overflow_is_refused():
    keys = Keys(3)
    keys.check(keys.encrypt(0.5) + 1e9, [1e9 + 0.5], 1e-5)
    keys.check(keys.encrypt(0.5) * 1e9, [5e8], 0.1)
    large = keys.encrypt(4000, 4000)
    keys.check(keys.encrypt(1) * large * large, [1.6e7], 1e-2)
    with refused(comte.RangeError, "could reach"):
        keys.encrypt(1).lower(2) * large * large


@pytest.mark.parametrize("value", [math.nan, math.inf, -8.7e306])
def test_a_value_that_cannot_be_encoded_is_named(value):
    with refused(comte.RangeError, "value 1 is"):
        Keys(1).encrypt([1e-305, value])


def test_complex_values():
    keys = Keys(1, conjugation=True)
    constants = np.array([1.5 + 2j, 1.5 - 2j, -1.5 + 2j, -1.5 - 2j])
    x = keys.evaluator.bind(keys.secret.public_key().encrypt([0.25] * 4, (0, 1)))
    assert x.is_real and not (x + constants).is_real
    keys.check(x + constants, constants + 0.25)
    keys.check((keys.encrypt(constants, 2) * 1j).conjugate(), (constants * 1j).conj())


def test_rotations_are_cyclic_and_composed_from_the_keys_at_hand():
    keys, values = Keys(1, rotations=[1, 2, 4]), np.arange(1, 9)
    for steps in [-3, 0, 1, 3, 8, 9, -9]:
        keys.check(keys.encrypt(values, 8).rotate(steps), np.roll(values, -steps))
    with refused(comte.KeysError, "rotation by 3"):
        Keys(1, rotations=2).encrypt(values, 8).rotate(3)


def test_matrices_may_be_dense_sparse_or_complex():
    x, dense = uniform(20), uniform((7, 20), 1)
    for values in (dense, dense * 1j, scipy.sparse.csr_array(dense * (dense > 0.5))):
        matrix = ckks.Matrix(values)
        keys = Keys(1, matrices=[matrix])
        keys.check(matrix @ keys.encrypt(x), values @ x)
    keys = Keys(1, matrices=[ckks.Matrix(dense)])
    keys.check(dense @ keys.encrypt(x), dense @ x)


@pytest.mark.parametrize("bounds", [(2, 10), (-10, -2), (3, 5)])
def test_polynomials_hold_off_centre(bounds):
    keys, x = Keys(6), np.linspace(*bounds, 9)
    inverse = ckks.Polynomial.approximate(lambda x: 1 / x, bounds, 31)
    assert_close(inverse(x), 1 / x, 1e-9)
    keys.check(inverse(keys.evaluator.bind(keys.secret.encrypt(x, bounds))), 1 / x)
    with refused(comte.RangeError, "assume_bounds"):
        inverse(keys.encrypt(x, 10))
    keys.check(inverse(keys.encrypt(x, 10).assume_bounds(*bounds)), 1 / x)


def test_coefficients_are_chebyshevs_and_a_functions_exception_passes():
    x = np.linspace(0, 4, 5)
    assert_close(ckks.Polynomial([1, 2, 3], (0, 4))(x), np.polynomial.Chebyshev([1, 2, 3], (0, 4))(x), 1e-12)
    with pytest.raises(ZeroDivisionError):
        ckks.Polynomial.approximate(lambda x: x / 0, (0, 1), 3)


def test_bootstraps_happen_on_request_and_when_levels_run_out():
    keys = Keys(2, bootstrap_bits=20, bootstrap=True)
    fresh = keys.encrypt([1000, 1500, 2000], 2000).lower(keys.secret.parameters.bootstrap_level).bootstrap()
    assert fresh.level == keys.secret.parameters.top_level
    keys.check(fresh, [1000, 1500, 2000], 2048 * 2**-20)
    keys.check(keys.encrypt([0.9, -1]) ** 32, [0.9**32, 1], 1e-4)


def test_a_ciphertext_needs_the_right_keys():
    ours, theirs = Keys(1), Keys(1)
    with refused(comte.KeysError, "the keys differ"):
        ours.encrypt(1) + theirs.encrypt(1)
    with refused(comte.KeysError, "the keys differ"):
        ours.secret.decrypt(theirs.encrypt(1))
    with refused(comte.KeysError, "evaluator.bind"):
        ours.secret.encrypt(1, (0, 1)) + 1
    with refused(comte.UnsupportedError, "neither true nor false"):
        bool(ours.encrypt(1))


def test_parameters_are_secure_unless_asked_otherwise():
    parameters = ckks.Parameters(depth=3)
    assert (parameters.security_bits, parameters.log_degree, parameters.slots) == (128, 14, 8192)
    assert {parameters, ckks.Parameters(3), ckks.Parameters(4)} == {ckks.Parameters(4), parameters}
    assert "INSECURE" in repr(ckks.Parameters(insecure_ring=8))
    with pytest.raises(comte.ParameterError):
        ckks.Parameters(depth=20, log_degree=13)


def test_eight_threads_on_a_fresh_evaluator_get_the_serial_results():
    keys = Keys(2, rotations=1)
    inputs = [keys.encrypt(values) for values in uniform((8, 4))]

    def compute(x):
        return (x * x.rotate(1) + x).to_bytes()

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(compute, inputs)) == list(map(compute, inputs))


def test_dropped_ciphertexts_free_their_memory():
    keys = Keys(1)
    x, device = keys.encrypt([0.5]), keys.evaluator.device
    keys.check(x + x, [1])
    before = device.used_bytes
    for _ in range(10_000):
        x + x
    assert device.used_bytes == before
