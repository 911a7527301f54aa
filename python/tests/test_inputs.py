"""What a client accepts, and what it refuses."""

import decimal
import fractions

import numpy as np
import pandas as pd
import pytest

import comte
from support import assert_close, compiled, refused, run_encrypted, session, uniform

VALUES = np.array([1, 0, 3, 4])
FORMS = {
    "list": [1, 0.0, 3, 4],
    "objects": (True, np.int8(0), fractions.Fraction(3), decimal.Decimal(4)),
    "strided": np.repeat(VALUES, 3).astype(float)[::3],
    "reversed": VALUES[::-1].astype(float)[::-1],
    "read-only": np.frombuffer(VALUES.astype(float).tobytes()),
    "series": pd.Series(VALUES, dtype="Int64"),
    "frame": pd.DataFrame({"a": [1], "b": [False], "c": [3.0], "d": pd.array([4], "Float32")}),
} | {dtype: VALUES.astype(dtype) for dtype in ["u1", "i2", "u8", "f2", "f4", ">f8", "longdouble"]}


@pytest.mark.parametrize("form", FORMS)
def test_any_real_array_is_accepted(square, form):
    _, client, server = square
    assert_close(client.decrypt(server.run(client.encrypt(FORMS[form]))), VALUES**2, 1e-2)


def test_a_matrix_is_read_by_rows_whatever_its_layout():
    x, program = uniform((3, 2)), compiled(lambda x: x @ [1, 2], (3, 2))
    for form in (np.asfortranarray(x), pd.DataFrame(x), x.tolist()):
        assert_close(program.simulate(form), x @ [1, 2], 1e-3)
    with pytest.raises(comte.InputError):
        program.simulate(x.T)


@pytest.mark.parametrize(
    "values, kind, words",
    [
        ([1, 2, 3], comte.InputError, "[4]"),
        ([1, 2, 6, 4], comte.RangeError, "[2]"),
        ([1, np.nan, 3, 4], comte.InputError, "[1]"),
        ([1, 2, 3, np.inf], comte.InputError, "[3]"),
        ([1, 2, 3, 4j], comte.InputError, "complex"),
        (["1", "2", "3", "4"], comte.InputError, "not an array of numbers"),
        ([1, None, 3, 4], comte.InputError, "not an array of numbers"),
        ([[1, 2], [3]], comte.InputError, "rows of one length"),
        (np.ma.masked_equal([1, 2, 3, 4], 2), comte.InputError, "masked"),
        (pd.Series([1, None, 3, 4], dtype="Int64"), comte.InputError, "x"),
    ],
)
def test_bad_input_is_named(square, values, kind, words):
    with refused(kind, words):
        square[1].encrypt(values)


def test_a_frames_columns_are_matched_by_name_to_those_of_calibration():
    frame = pd.DataFrame(uniform((40, 3)), columns=["age", "dose", "weight"])
    program = comte.Program.from_bytes(compiled(lambda x: x @ [1, 2, 4], 3, None, calibrate=frame).to_bytes())
    shuffled, expected = frame[["weight", "age", "dose"]].assign(name="text"), frame.to_numpy() @ [1, 2, 4]
    assert_close(program.simulate_many(shuffled), expected, 1e-2)
    assert_close(run_encrypted(program, shuffled.iloc[5]), expected[5], 1e-2)
    assert_close(run_encrypted(program, x=shuffled[5:6]), expected[5], 1e-2)
    with refused(comte.InputError, "lacks ['dose']"):
        program.simulate(frame[:1].rename(columns={"dose": "Dose"}))


def test_a_frame_is_spread_over_several_inputs():
    frame = pd.DataFrame(uniform((40, 2)), columns=["b", "a"])
    program = comte.function(a=comte.Tensor((1, 1)), b=comte.Tensor((1, 1)))(lambda a, b: a - b)
    program = program.compile(frame, insecure_ring=7)
    assert_close(program.simulate_many(frame).ravel(), frame.a - frame.b, 1e-3)
    assert_close(run_encrypted(program, frame.iloc[3]), [[frame.a[3] - frame.b[3]]], 1e-3)


def test_samples_may_share_a_run_or_their_ciphertexts(square):
    _, client, server = square
    x = uniform((43, 4))
    assert_close([client.decrypt(result) for result in server.run_many(map(client.encrypt, x[:3]))], x[:3] ** 2, 1e-2)
    program = compiled(lambda x: x @ x, bounds=None, calibrate=x, batch=5)
    assert_close(run_encrypted(program, x[-5:]), (x[-5:] ** 2).sum(1), 1e-3)


def test_the_client_normalises_and_may_clip():
    program = compiled(lambda x: x * x, 2, (0, 255), divide_by=255, mean=0.5, std=0.25, clip=True)
    assert_close(run_encrypted(program, [0, 300]), [4, 4], 1e-3)


def test_a_public_key_encrypts_for_the_client(square):
    program, client, server = square
    inputs = program.client_spec().encrypt(client.secret_key.public_key(), VALUES)
    assert_close(client.decrypt(server.run(inputs)), VALUES**2, 1e-2)


def test_key_sets_and_directions_do_not_mix(square):
    program, client, server = square
    other, inputs = comte.Client(program.client_spec()), client.encrypt(VALUES)
    with refused(comte.KeysError, "the keys differ"):
        other.decrypt(server.run(inputs))
    with refused(comte.KeysError, "the keys differ"):
        server.run(other.encrypt(VALUES))
    with refused(comte.InputError, "inputs, not results"):
        client.decrypt(inputs)
    with refused(comte.InputError, "client.encrypt"):
        server.run(VALUES)


def test_a_server_takes_no_secret_key(square):
    program, client, _ = square
    client.secret_key.save("secret.key")
    for keys in (client, client.secret_key, "secret.key"):
        with refused(comte.Error, "secret key"):
            comte.Server(program, keys)


def test_a_decryption_for_sharing_is_flooded():
    client, server = session(compiled(lambda x: x * x, target_error=1e-9))
    result = server.run(client.encrypt([0.5] * 4))
    shared = client.decrypt_for_sharing(result, error_bound=1e-9)
    assert 1e-7 < abs(shared - client.decrypt(result)).max() < 1e-2


def test_devices_are_chosen_by_name(square):
    program, client, _ = square
    device = comte.Device("cpu", threads=1)
    server = comte.Server(program, client.evaluation_keys(), device)
    assert server.device is device and 0 < device.used_bytes <= device.peak_bytes
    with refused(comte.InputError, "not a device"):
        comte.Device("tpu")
    with pytest.raises(comte.DeviceError):
        comte.Device("cuda:99")
