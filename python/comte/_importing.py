"""Programs from ONNX files and PyTorch modules."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arguments import Path, expect, optional_whole, wholes
from ._compiling import Options, Samples, by_input, choices, compiled
from ._errors import InputError
from ._exporting import exported, input_names
from ._ports import assigned, matched
from ._program import Program
from ._tables import arranged, header
from ._waiting import wait_for

if TYPE_CHECKING:
    import torch
    from typing_extensions import Unpack


def from_onnx(
    path: Path,
    calibrate: Samples | None = None,
    *,
    client_steps: bool = False,
    shapes: Sequence[Sequence[int]] = (),
    max_model_bytes: int | None = None,
    max_nodes: int | None = None,
    max_nesting: int | None = None,
    max_elements: int | None = None,
    **options: Unpack[Options],
) -> Program:
    """Compiles an ONNX model. Its inputs will be encrypted, and its weights stay plain.

    Args:
        path: The model's file. External weights are read only from inside its folder.
        calibrate: Typical inputs along a first axis; for several inputs, a tuple or a dict of such arrays. They set
            the range of every tensor, which the program reveals, so they should not be secret. Without them, give
            `bounds`.
        client_steps: Lets the client take the first steps, where they need plain values: encoding categories, filling
            in missing values, looking up tokens, and preparing features for trees. Every client then gets those steps
            with their tables, which `Report.shared` lists.
        shapes: The shape of each input, for a model that leaves more than the batch size open. By default the samples
            give those lengths.
        max_model_bytes: The size of the file, without external weights; 2 GiB by default.
        max_nodes: The number of nodes; 100,000 by default.
        max_nesting: How deep functions and branches may nest; 32 by default.
        max_elements: The elements of one tensor; 2^28 by default.
        **options: See `Options`.

    Raises:
        UnsupportedError: It lists every node that cannot run encrypted.
    """
    fixed = [wholes(shape, "a length in shapes", 1) for shape in shapes]
    given = dict(
        max_model_bytes=max_model_bytes, max_nodes=max_nodes, max_nesting=max_nesting, max_elements=max_elements
    )
    limits = [optional_whole(limit, name, 2**60) for name, limit in given.items()]
    sampled = _sample_shapes(calibrate)
    model = wait_for("importing", lambda _: _native.Model.from_onnx(path, fixed, sampled, limits, bool(client_steps)))
    return compiled(model, calibrate, options)


def _sample_shapes(calibrate: Any) -> list[tuple[str | None, tuple[int, ...]]]:
    """The shape of each input's samples, with its name if it has one. Ragged lists have none, and are refused later."""
    parts = calibrate if isinstance(calibrate, tuple) else (calibrate,)
    named = calibrate.items() if isinstance(calibrate, Mapping) else [(None, part) for part in parts]
    try:
        return [(None if name is None else str(name), tuple(np.shape(values))) for name, values in named]
    except (TypeError, ValueError, RuntimeError):
        return []


def require(extra: str, *packages: str) -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(f"from_{extra} needs {package}; install comte[{extra}]", name=package)


def from_torch(
    module: torch.nn.Module, calibrate: Samples, *, client_steps: bool = False, **options: Unpack[Options]
) -> Program:
    """Compiles a PyTorch module, as it behaves after `eval()`, for a batch of one. The module is not changed.

    Args:
        module: Anything that `torch.onnx.export` takes, or a Hugging Face model. The `torch` extra installs what that
            needs. The program's outputs are the tensors in its result, in order.
        calibrate: A batch of typical inputs; for several inputs, a tuple of batches, or a dict by the names of
            `forward`, such as a tokenizer returns. Only a dict can give optional inputs. The samples give the shapes,
            and the ranges as for `from_onnx`.
        client_steps: As for `from_onnx`. An `nn.Embedding` of the input needs it.
        **options: See `Options`.
    """
    require("torch", "torch", "onnx")
    import torch

    expect(module, torch.nn.Module, "give a torch.nn.Module")
    choices(options)
    by_position, keywords = input_names(module, calibrate)
    names = by_position + keywords
    arguments = arranged(names, (), by_input(calibrate, len(names)))
    batches = matched(names, *arguments)
    if not all(batch.ndim and batch.size for batch in batches):
        raise InputError("calibrate holds no batch; give one or more samples along a first axis")
    given = assigned(names, *arguments)
    onnx = exported(module, names, keywords, batches, given)
    model = _native.import_module(type(module).__name__, onnx, bool(client_steps))
    del onnx
    return compiled(model, calibrate if header(calibrate) else dict(zip(names, given, strict=True)), options)
