"""The client for `comte serve`, against the real server on loopback."""

import os
import pickle
import subprocess

import pytest

import comte
from support import COMMAND, assert_close, refused

TOKEN = "a-token-for-these-tests"


@pytest.fixture
def server(square):
    square[0].save("model.comte")
    arguments = [COMMAND, "serve", "model.comte", "--listen", "127.0.0.1:0", "--device", "cpu"]
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, text=True, env=os.environ | {"COMTE_TOKEN": TOKEN}
    ) as child:
        try:
            yield child, child.stdout.readline().split()[-1]
        finally:
            child.kill()


def test_a_client_gets_its_results_from_a_server(server):
    remote = comte.Remote(server[1], token=TOKEN, allow_insecure=True)
    client = comte.Client(remote.client_spec())
    client.save_evaluation_keys("eval.keys")
    key_id, inputs = remote.upload_keys("eval.keys"), client.encrypt([1, 2, 3, 4])
    assert remote.upload_keys(comte.load("eval.keys")) == key_id
    assert_close(client.decrypt(pickle.loads(pickle.dumps(remote)).run(key_id, inputs)), [1, 4, 9, 16], 1e-2)
    remote.delete_keys(key_id)
    with pytest.raises(comte.KeysError):
        remote.run(key_id, inputs)
    with refused(comte.InputError, "never a secret key"):
        remote.upload_keys(client.secret_key)


def test_inputs_and_results_are_stored_by_name(server):
    remote = comte.Remote(server[1] + "/models/model", token=TOKEN, allow_insecure=True)
    client = comte.Client(remote.client_spec())
    key_id = remote.upload_keys(client.evaluation_keys())
    remote.upload_data(key_id, "März/1", client.encrypt([1, 2, 3, 4]))
    remote.run_into(key_id, "März/1", name="squares")
    assert remote.list_data(key_id) == ["März/1", "squares"]
    for results in remote.run(key_id, inputs="März/1"), remote.download_data(key_id, "squares"):
        assert_close(client.decrypt(results), [1, 4, 9, 16], 1e-2)
    remote.delete_data(key_id, "März/1")
    with refused(comte.InputError, "nothing is stored"):
        remote.run(key_id, "März/1")
    with refused(comte.InputError, "not valid Unicode"):
        remote.download_data(key_id, "\udc80")


def test_refusals_are_exceptions(server):
    child, url = server
    with refused(comte.RemoteError, "token"):
        comte.Remote(url, allow_insecure=True)
    with pytest.raises(comte.ParameterError):
        comte.Remote(url, token=TOKEN)
    child.terminate()
    assert child.wait() == 0
    with pytest.raises(comte.RemoteError):
        comte.Remote(url, token=TOKEN)
