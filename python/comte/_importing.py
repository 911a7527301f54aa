"""Programs from ONNX files and PyTorch modules."""

from __future__ import annotations

import copy
import functools
import importlib.util
import inspect
import pathlib
import tempfile
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arguments import Path, Reals, expect, optional_whole, wholes
from ._compiling import Options, Samples, by_input, choices, compiled
from ._errors import InputError, UnsupportedError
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
        shapes: The shape of each input, for a model that leaves more than the batch size open.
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
    model = wait_for("importing", lambda _: _native.Model.from_onnx(path, fixed, limits, bool(client_steps)))
    return compiled(model, calibrate, options)


def require(extra: str, *packages: str) -> None:
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise ModuleNotFoundError(f"from_{extra} needs {package}; install comte[{extra}]", name=package)


def from_torch(
    module: torch.nn.Module, calibrate: Samples, *, client_steps: bool = False, **options: Unpack[Options]
) -> Program:
    """Compiles a PyTorch module, as it behaves after `eval()`, for a batch of one. The module is not changed.

    Args:
        module: Anything that `torch.onnx.export` takes. The `torch` extra installs what that needs.
        calibrate: A batch of typical inputs; for several inputs, a tuple of batches, or a dict by the names of
            `forward`. They give the shapes, and the ranges as for `from_onnx`.
        client_steps: As for `from_onnx`. An `nn.Embedding` of the input needs it.
        **options: See `Options`.
    """
    require("torch", "torch", "onnx")
    import torch

    expect(module, torch.nn.Module, "give a torch.nn.Module")
    choices(options)
    parameters = inspect.signature(module.forward).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD] or ["input"]
    arguments = arranged(names, (), by_input(calibrate, len(names)))
    batches = matched(names, *arguments)
    if not all(batch.ndim and batch.size for batch in batches):
        raise InputError("calibrate holds no batch; give one or more samples along a first axis")
    given = assigned(names, *arguments)
    onnx = _export(module, names, batches, [_is_whole(values) for values in given])
    model = _native.import_module(type(module).__name__, onnx, bool(client_steps))
    return compiled(model, calibrate if header(calibrate) else dict(zip(names, given, strict=True)), options)


def _is_whole(values: Any) -> bool:
    """Whether an array, a tensor or nested lists have an integer type."""
    dtype = values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype
    return "int" in str(dtype)


def _examples(module: Any, batches: list[Reals], are_whole: list[bool]) -> tuple[Any, ...]:
    """A batch of one that the module takes. Pixels are often integers and must be floats, while tokens must not."""
    import torch

    floats = tuple(torch.tensor(batch[:1].copy(), dtype=torch.float32) for batch in batches)
    own = tuple(
        torch.tensor(batch[:1].astype(np.int64)) if whole else example
        for batch, whole, example in zip(batches, are_whole, floats, strict=True)
    )
    for examples in (floats, own):
        try:
            module(*examples)
            return examples
        except Exception as error:
            failure = error
    shapes = [tuple(example.shape) for example in floats]
    raise InputError(
        f"the module fails on {shapes} ({first_line(failure)}); calibrate with a batch of its inputs"
    ) from failure


def _export(module: Any, names: list[str], batches: list[Reals], are_whole: list[bool]) -> bytes:
    """The module as ONNX, for a batch of one."""
    import torch

    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        # They concern the exporter's own future, which the caller has no say in.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", FutureWarning)
        plain = copy.deepcopy(module).to("cpu", torch.float32).eval()
        path = pathlib.Path(folder, "module.onnx")
        _write_onnx(plain, _examples(plain, batches, are_whole), names, str(path))
        return path.read_bytes()


def _write_onnx(module: Any, examples: tuple[Any, ...], names: list[str], path: str) -> None:
    """Uses PyTorch's newer exporter, or else the older. In PyTorch 2.6, only the older can export BatchNorm."""
    import torch

    export = functools.partial(torch.onnx.export, module, examples, path, input_names=names, verbose=False)
    try:
        with warnings.catch_warnings():
            # The warning means that the graph may hold only one side of a branch.
            warnings.simplefilter("error", torch.jit.TracerWarning)
            export(dynamo=importlib.util.find_spec("onnxscript") is not None, external_data=False)
        return
    except Exception:
        _refuse_branching(module, examples)
    try:
        export(dynamo=False)
    except Exception as error:
        raise UnsupportedError(
            f"PyTorch {torch.__version__} cannot export the module to ONNX ({first_line(error)}); replace that "
            "operation, or upgrade PyTorch"
        ) from error


def _refuse_branching(module: Any, examples: tuple[Any, ...]) -> None:
    """The older exporter would record only the branch that the examples take, and so give wrong results."""
    import torch

    try:
        torch.export.export(module, examples, strict=False)
    except Exception as error:
        raise UnsupportedError(
            f"PyTorch cannot capture the module as one graph ({first_line(error)}); keep to operations on tensors, "
            "with torch.where in place of a branch on their values"
        ) from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
