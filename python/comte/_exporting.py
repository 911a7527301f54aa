"""PyTorch modules as ONNX, for a batch of one."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib.util
import inspect
import pathlib
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._arguments import Reals
from ._errors import InputError, UnsupportedError


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def input_names(module: Any, calibrate: Any) -> tuple[list[str], list[str]]:
    """The inputs that `forward` takes by position, and the optional ones that a dict of samples names."""
    parameters = inspect.signature(module.forward).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    given = [name for name in calibrate if name not in required] if isinstance(calibrate, Mapping) else []
    optional = [p.name for p in parameters if p.name in given and p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    if not required and not optional:
        return ["input"], []
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    return required, optional + [name for name in given if takes_any and name not in optional]


def exported(module: Any, names: list[str], keywords: list[str], batches: list[Reals], given: list[Any]) -> bytes:
    """The last of the `names` are the `keywords`. `given` has the batches with their own types."""
    import torch

    with warnings.catch_warnings(), _without_fused_attention(), tempfile.TemporaryDirectory() as folder:
        # They concern the exporter's own future, which the caller has no say in.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", FutureWarning)
        plain = copy.deepcopy(module).to("cpu", torch.float32).eval()
        examples, result = _examples(functools.partial(_call, plain, keywords), batches, given)
        outputs = [name for name, _ in _tensors(result, "output")]
        if not outputs:
            raise UnsupportedError(f"the module returns {type(result).__name__}; return one or more tensors")
        is_named = isinstance(result, Mapping) and len({*outputs, *names}) == len(outputs) + len(names)
        is_flat = all(map(torch.is_tensor, result if isinstance(result, (tuple, list)) else [result]))
        path = pathlib.Path(folder, "module.onnx")
        flat = plain if is_flat and not keywords else _flattened(plain, keywords)
        _write_onnx(flat, examples, names, outputs if is_named else None, str(path))
        return path.read_bytes()


@contextlib.contextmanager
def _without_fused_attention() -> Iterator[None]:
    """Without gradients, `nn.TransformerEncoder` runs as one operation that no exporter knows."""
    import torch

    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


def _call(module: Any, keywords: list[str], *inputs: Any) -> Any:
    by_position = len(inputs) - len(keywords)
    return module(*inputs[:by_position], **dict(zip(keywords, inputs[by_position:], strict=True)))


def _tensors(result: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The tensors in a result, in order and with names. Anything else, such as a decoder's cache, is left out."""
    import torch

    if torch.is_tensor(result):
        yield name, result
    elif isinstance(result, Mapping):
        for key, part in result.items():
            yield from _tensors(part, str(key))
    elif isinstance(result, (tuple, list)):
        for index, part in enumerate(result):
            yield from _tensors(part, f"{name}_{index}")


def _flattened(module: Any, keywords: list[str]) -> Any:
    """The module with all its inputs by position, and a tuple of tensors as its result."""
    import torch

    class Flattened(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = module

        def forward(self, *inputs: Any) -> tuple[Any, ...]:
            return tuple(tensor for _, tensor in _tensors(_call(self.model, keywords, *inputs), ""))

    return Flattened().eval()


def _examples(module: Any, batches: list[Reals], given: list[Any]) -> tuple[tuple[Any, ...], Any]:
    """A batch of one that the module takes, and its result.

    Pixels are often integers and must be floats, while tokens must not. Booleans stay booleans if they can, since
    attention would add a mask of floats to its scores.
    """
    import torch

    def example(batch: Reals, values: Any, kept: dict[str, Any]) -> Any:
        own = str(values.dtype if hasattr(values, "dtype") else np.asarray(values).dtype)
        return torch.tensor(batch[:1].copy()).to(next((kept[kind] for kind in kept if kind in own), torch.float32))

    truths, wholes = {"bool": torch.bool}, {"int": torch.int64}
    for kept in (truths, truths | wholes, {}, wholes):
        examples = tuple(example(batch, values, kept) for batch, values in zip(batches, given, strict=True))
        try:
            return examples, module(*examples)
        except Exception as error:
            failure = error
    shapes = [tuple(example.shape) for example in examples]
    raise InputError(
        f"the module fails on {shapes} ({first_line(failure)}); calibrate with a batch of its inputs"
    ) from failure


def _write_onnx(
    module: Any, examples: tuple[Any, ...], inputs: list[str], outputs: list[str] | None, path: str
) -> None:
    """Uses PyTorch's newer exporter, or else the older. In PyTorch 2.6, only the older can export BatchNorm."""
    import torch

    export = functools.partial(
        torch.onnx.export, module, examples, path, input_names=inputs, output_names=outputs, verbose=False
    )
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
    _restore_inputs(path, inputs, examples)


def _restore_inputs(path: str, names: list[str], examples: tuple[Any, ...]) -> None:
    """The older exporter drops an input that the module ignores, but a tokenizer still gives it."""
    import onnx

    model = onnx.load(path)
    declared = {port.name for port in model.graph.input}
    if declared >= set(names):
        return
    for place, (name, example) in enumerate(zip(names, examples, strict=True)):
        if name not in declared:
            kind = onnx.helper.np_dtype_to_tensor_dtype(example.numpy().dtype)
            model.graph.input.insert(place, onnx.helper.make_tensor_value_info(name, kind, list(example.shape)))
    onnx.save(model, path)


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
