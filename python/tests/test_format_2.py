"""Stored programs of format 2 with alarms, steps on the client and links. The Rust tests run the other fixtures."""

import json

import numpy as np
import pytest

import comte
from format_2 import EXPECTED, FIXTURES, seeded_client
from support import assert_close, run_encrypted, uniform

CASES = json.loads(EXPECTED.read_text())


def stored(name):
    return comte.Program.load(FIXTURES / f"{name}.comte")


def assert_expected(name, found):
    for output, expected in zip(found if isinstance(found, tuple) else [found], CASES[name]["outputs"], strict=True):
        assert_close(output, expected, 1e-2)


@pytest.mark.parametrize("name", CASES)
def test_a_stored_program_gives_what_its_source_gave(name):
    program = stored(name)
    assert program.to_bytes() == (FIXTURES / f"{name}.comte").read_bytes()
    assert_expected(name, program.simulate(*CASES[name]["inputs"]))
    assert_expected(name, run_encrypted(program, *CASES[name]["inputs"]))


def test_a_stored_counter_still_warns():
    program = stored("alarms")
    with pytest.warns(comte.AccuracyWarning):
        run_encrypted(program, np.full(4, 0.25 + program.report.gaps[0][1] / 3))


def test_stored_master_keys_serve_a_program_that_bootstraps():
    program = stored("power")
    client, server = seeded_client(program), comte.Server(program, FIXTURES / "power.master", "cpu")
    assert_expected("power", client.decrypt(server.run(client.encrypt(*CASES["power"]["inputs"]))))


def test_a_stored_program_takes_the_output_of_the_one_that_it_names():
    programs = [stored("leader"), stored("follower")]
    clients = [seeded_client(program) for program in programs]
    value = clients[0].encrypt([0.5, -1, 0, 0.9])
    for program, client in zip(programs, clients, strict=True):
        value = comte.Server(program, client.evaluation_keys(), "cpu").run(value)
    assert_close(clients[1].decrypt(value), [0.0625, 1, 0, 0.6561], 1e-3)


def test_a_stored_matrix_lies_by_its_diagonals():
    matrix, vector = uniform((1 << 14, 4)), uniform(4, 1)
    assert_close(run_encrypted(stored("diagonals"), matrix, vector), matrix @ vector, 1e-3)
