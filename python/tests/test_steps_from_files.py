"""Steps, column bounds and alarms for models from ONNX files, in Python and through the command."""

import json
from pathlib import Path

import numpy as np
import pytest

import comte
from support import command, run_encrypted
from test_importing import onnx_file

pytestmark = pytest.mark.filterwarnings("error::comte.AccuracyWarning")


def test_a_threshold_at_the_edge_of_whole_samples_is_never_passed():
    constants = "z = Constant<value_int=0>() a = Constant<value_float=5.0>() b = Constant<value_float=3.0>()"
    path = onnx_file("(int64[4] n) => (float[4] y)", f"{constants} less = Less(n, z) y = Where(less, a, b)")
    samples = np.random.default_rng(0).integers(0, 4, (20, 4))
    program = comte.from_onnx(path, calibrate=samples, insecure_ring=8)
    assert run_encrypted(program, np.arange(4)).tolist() == [3] * 4


def test_the_command_takes_a_step_and_bounds_for_each_column():
    body = "t = Constant<value_floats=[65.0, 19.99]>() passes = GreaterOrEqual(x, t) y = Cast<to=1>(passes)"
    path = onnx_file("(float[1, 2] x) => (float[1, 2] y)", body)
    Path("rows.csv").write_text("age,price\n65,19.98\n64,19.99\n")
    options = ["--bounds", "0,120", "--bounds", "0,20", "--step", "1,0.01", "--insecure-ring", "8", "--device", "cpu"]
    command("infer", path, "rows.csv", *options, "-o", "answers.json")
    assert np.reshape(json.loads(Path("answers.json").read_text()), (2, 2)).tolist() == [[1, 0], [0, 1]]


def test_the_command_can_leave_the_alarms_out():
    path = onnx_file(
        "(float[2] x) => (float[2] y)", "z = Constant<value_float=0.0>() p = Greater(x, z) y = Cast<to=1>(p)"
    )
    near_zero = np.array([0.0005, 1])
    command("compile", path, "--bounds=-1,1", "--insecure-ring", "8", "-o", "watched.comte")
    command("compile", path, "--bounds=-1,1", "--insecure-ring", "8", "--no-alarms", "-o", "silent.comte")
    with pytest.warns(comte.AccuracyWarning):
        run_encrypted(comte.Program.load("watched.comte"), near_zero)
    assert run_encrypted(comte.Program.load("silent.comte"), near_zero)[1] == 1
