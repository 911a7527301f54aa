"""Turns the public ResNet-20 checkpoint and CIFAR-10 into the files that `comte infer` and `comte bench` take.

Needs numpy, onnx and torch. The checkpoint is the Cheddar authors' (MIT licence, Seoul National University).
CIFAR-10 is by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton, and the students who labelled it.
"""

import argparse
import io
import pickle
import sys
import tarfile
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CHECKPOINT = "https://raw.githubusercontent.com/scale-snu/cheddar-ae/8374b56/resnet20_fused/ckpt.pth"
CIFAR = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
IMAGES = 1000
RECORD = 1 + 3 * 32 * 32


def fetch(source: str) -> io.BytesIO:
    if not source.startswith(("https://", "http://")):
        return io.BytesIO(Path(source).read_bytes())
    print(f"downloading {source}", file=sys.stderr)
    with urllib.request.urlopen(source, timeout=60) as response:
        return io.BytesIO(response.read())


def network(checkpoint: str) -> onnx.ModelProto:
    """The checkpoint's tensors named `*_reparam` have batch normalisation folded in."""
    state = torch.load(fetch(checkpoint), map_location="cpu", weights_only=True)["net"]
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def node(operator: str, name: str, inputs: list[str], **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def parameters(layer: str) -> list[str]:
        names = [f"{layer}.weight", f"{layer}.bias"]
        weights.extend(numpy_helper.from_array(state[name].numpy(), name) for name in names)
        return names

    def convolution(name: str, x: str, stride: int = 1, pad: int = 1) -> str:
        return node("Conv", name, [x, *parameters(f"{name}_reparam")], strides=[stride] * 2, pads=[pad] * 4)

    x = node("Relu", "relu", [convolution("conv1", "image")])
    for stage in (1, 2, 3):
        for index in range(3):
            block, stride = f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1
            y = node("Relu", f"{block}.relu1", [convolution(f"{block}.conv1", x, stride)])
            y = convolution(f"{block}.conv2", y)
            shortcut = convolution(f"{block}.shortcut", x, stride, pad=0) if stride > 1 else x
            x = node("Relu", f"{block}.relu2", [node("Add", f"{block}.add", [y, shortcut])])
    x = node("Flatten", "flatten", [node("GlobalAveragePool", "pool", [x])])
    node("Gemm", "logits", [x, *parameters("linear")], transB=1)

    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 32, 32])
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, 10])
    graph = helper.make_graph(nodes, "resnet20", [image], [logits], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def batch(archive: tarfile.TarFile, name: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """The first images of a batch, and their labels. A record is a label and then the pixels, channel first."""
    member = next((member for member in archive if Path(member.name).name == name), None)
    if member is None or (file := archive.extractfile(member)) is None:
        raise ValueError(f"the archive has no {name}; give CIFAR-10's binary version, cifar-10-binary.tar.gz")
    records = np.frombuffer(file.read(IMAGES * RECORD), np.uint8).reshape(-1, RECORD)
    return records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write resnet20/ and cifar10/")
    parser.add_argument("--checkpoint", default=CHECKPOINT, help="path or address of ckpt.pth")
    parser.add_argument("--cifar", default=CIFAR, help="path or address of cifar-10-binary.tar.gz")
    arguments = parser.parse_args()

    try:
        model = network(arguments.checkpoint)
    except (OSError, KeyError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        reason = str(error).partition("\n")[0]
        sys.exit(f"error: cannot load {arguments.checkpoint}: {reason}; give --checkpoint a copy of {CHECKPOINT}")
    try:
        with tarfile.open(fileobj=fetch(arguments.cifar)) as archive:
            (images, labels), (calibration, _) = batch(archive, "test_batch.bin"), batch(archive, "data_batch_1.bin")
    except (OSError, ValueError, EOFError, tarfile.TarError) as error:
        reason = str(error).partition("\n")[0]
        sys.exit(f"error: cannot load {arguments.cifar}: {reason}; give --cifar a copy of {CIFAR}")

    for name in ("resnet20", "cifar10"):
        (arguments.folder / name).mkdir(parents=True, exist_ok=True)
    onnx.save(model, arguments.folder / "resnet20/resnet20.onnx")
    for name, array in {"images": images, "labels": labels, "calibration": calibration}.items():
        np.save(arguments.folder / f"cifar10/{name}.npy", array)
    print(f"wrote the model, {len(images)} test images and {len(calibration)} training images to {arguments.folder}")


if __name__ == "__main__":
    main()
