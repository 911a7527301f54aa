"""Writes the node test cases of the `onnx` package into a folder, for the importer's tests.

A case's first floating-point input is the encrypted one, and its other inputs become weights. Each case is a model
NAME.onnx and a line of cases.json with the input and the expected outputs.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases

TYPES = {np.dtype(name) for name in "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 ?".split()}


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        value = onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None


def describe(array):
    return {"shape": array.shape, "values": [str(value) for value in array.astype(float).flat]}


def write(case, folder):
    if not case.data_sets or "_expanded" in case.name:
        return None
    inputs, outputs = ([as_array(value) for value in side] for side in case.data_sets[0])
    if any(array is None or array.dtype not in TYPES for array in inputs + outputs):
        return None
    model = case.model
    usable = [i for i, x in enumerate(inputs) if x.dtype.kind == "f" and x.size and np.isfinite(x).all()]
    for index, (declared, array) in enumerate(zip(model.graph.input, inputs, strict=False)):
        if index not in usable[:1]:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, declared.name))
    if not usable:
        model.graph.input.append(onnx.helper.make_tensor_value_info("unused", onnx.TensorProto.FLOAT, [1]))
    onnx.save(model, folder / f"{case.name}.onnx")
    return {
        "name": case.name,
        "operators": sorted({node.op_type for node in model.graph.node}),
        "input": describe(inputs[usable[0]] if usable else np.zeros(1)),
        "outputs": [describe(array) for array in outputs],
        "tolerance": 1e-2 if any(array.dtype == np.float16 for array in inputs + outputs) else 1e-4,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    cases = [write(case, folder) for case in collect_testcases(None)]
    (folder / "cases.json").write_text(json.dumps([case for case in cases if case]))
