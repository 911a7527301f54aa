"""Results that stay encrypted between runs."""

import pickle
from collections import namedtuple

import numpy as np
import pytest

import comte
from support import assert_close, uniform


@comte.function(total=comte.Tensor(8, bounds=(0, 1e7)), day=comte.Tensor(8, bounds=(0, 1e4)))
def add(total, day):
    return total + day


def session(program, secret_key=None):
    client = comte.Client(program.client_spec(), secret_key)
    return client, comte.Server(program, client.evaluation_keys(), "cpu")


def test_a_running_total_survives_pickling():
    days = np.random.default_rng(0).uniform(0, 1e4, (30, 8))
    client, server = session(add.compile(carry="total", target_error=1e-3))
    total = client.encrypt(total=np.zeros(8))
    for index, amounts in enumerate(days):
        total = server.run(total, client.encrypt(day=amounts))
        if index == 15:
            server, total = pickle.loads(pickle.dumps((server, total)))
    np.testing.assert_allclose(client.decrypt(total), days.sum(axis=0), rtol=0, atol=1e-3)


@pytest.mark.parametrize("carry", [["a", "b"], {"b": "second", "a": "first"}])
def test_several_values_are_carried_in_order_or_by_name(carry):
    pair = namedtuple("pair", "first second")
    number = comte.Tensor((), bounds=(0, 100))
    step = comte.function(a=number, b=number)(lambda a, b: pair(b, a + b))
    client, server = session(step.compile(carry=carry))
    state = client.encrypt(a=0, b=1)
    for _ in range(6):
        state = server.run(state)
    np.testing.assert_allclose(client.decrypt(state), [8, 13], atol=1e-2)


def test_a_carried_total_is_another_programs_input():
    first = add.compile(carry="total", spare_levels=2, target_error=1e-3)
    second = comte.function(x=comte.Tensor(8))(lambda x: (x * x).sum()).compile(inputs_from={"x": first})
    client, server = session(first)
    next_client, next_server = session(second, client.secret_key)
    total = server.run(client.encrypt(total=np.full(8, 1e6), day=np.full(8, 1e4)))
    np.testing.assert_allclose(next_client.decrypt(next_server.run(total)), 8 * 1.01e6**2, rtol=1e-6)
    with pytest.raises(comte.KeysError, match="another key set"):
        session(second)[1].run(total)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"carry": "totals"}, "no input"),
        ({"carry": ["total", "day"]}, "return one for each"),
        ({"carry": True}, "give an input's name"),
        ({"carry": [0]}, "give an input's name"),
        ({"inputs_from": ["day"]}, "write inputs_from"),
        ({"inputs_from": {"day": add}}, "write inputs_from"),
        ({"spare_levels": -1}, "spare_levels"),
    ],
)
def test_a_link_that_makes_no_sense_is_refused(options, words):
    with pytest.raises(comte.InputError, match=words):
        add.compile(**options)


def test_a_tall_matrix_that_is_carried_multiplies_a_vector():
    tall, vector = comte.Tensor((1 << 14, 2), (-1, 1)), np.array([1, -0.5])
    step = comte.function(rows=tall, v=comte.Tensor(2, (-1, 1)), new=tall)(lambda rows, v, new: (new / 2, rows @ v))
    client, server = session(step.compile(insecure_ring=11, carry="rows"))
    rows = uniform(tall.shape)
    state = client.encrypt(rows=rows)
    for last in rows, rows / 2:
        state = server.run(state, client.encrypt(v=vector, new=rows))
        assert_close(client.decrypt(state)[1], last @ vector, 1e-3)
