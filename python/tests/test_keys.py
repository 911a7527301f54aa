"""Keys that are made once, and inputs that are encrypted apart."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import comte

RECORDS = np.array([[1.0, 0.0], [0.5, 0.5], [-1.0, 0.25]])


def scores(weight: float, **options: Any) -> comte.Program:
    @comte.function(records=comte.Tensor((3, 2), bounds=(-1, 1)), query=comte.Tensor(2, bounds=(-1, 1)))
    def score(records: Any, query: Any) -> Any:
        return weight * (records * query).sum(axis=1)

    return score.compile(**options)


def test_master_keys_serve_a_later_program_under_the_same_parameters(tmp_path: Path) -> None:
    first = scores(1, insecure_ring=8, master_keys=True)
    client = comte.Client(first.client_spec())
    keys = pickle.loads(pickle.dumps(client.master_keys()))
    client.save_master_keys(tmp_path / "master.keys")
    assert keys.is_master and keys.stored_bytes == first.report.master_key_bytes

    second = scores(-3, parameters=first)
    client = comte.Client(second.client_spec(), client.secret_key)
    for source in (keys, tmp_path / "master.keys"):
        result = comte.Server(second, source, "cpu").run(client.encrypt(RECORDS, [1, -1]))
        np.testing.assert_allclose(client.decrypt(result), -3 * RECORDS @ [1, -1], atol=1e-3)


def test_a_program_without_room_says_how_to_get_it() -> None:
    program = scores(1, insecure_ring=8, master_keys=False)
    assert program.report.master_key_bytes is None
    with pytest.raises(comte.KeysError, match="master_keys"):
        comte.Client(program.client_spec()).master_keys()
    with pytest.raises(comte.InputError, match="earlier program"):
        scores(1, parameters="model.comte")


def test_a_server_keeps_what_another_party_encrypted_even_when_it_is_pickled() -> None:
    program = scores(1, insecure_ring=8)
    client = comte.Client(program.client_spec())
    server = comte.Server(program, client.evaluation_keys(), "cpu")
    query = client.encrypt(query=[1, -1])
    with pytest.raises(comte.InputError, match='"records" is missing'):
        server.run(query)

    records = program.client_spec().encrypt(client.secret_key.public_key(), records=RECORDS)
    first = server.keep(pickle.loads(pickle.dumps(records)))
    server.keep(client.encrypt(records=-RECORDS))
    assert records.names == ("records",)
    for result, sign in [(server.run(query), -1), (server.run(query, first), 1), (server.run(records, query), 1)]:
        np.testing.assert_allclose(client.decrypt(result), sign * RECORDS @ [1, -1], atol=1e-3)
    moved = pickle.loads(pickle.dumps(server))
    np.testing.assert_allclose(client.decrypt(moved.run(query)), -RECORDS @ [1, -1], atol=1e-3)
