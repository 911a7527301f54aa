"""What the compiler can be told."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from numpy.typing import ArrayLike

from . import _native
from ._arguments import Packed, expect, optional_whole, real, reals, whole
from ._domains import checked_bounds, checked_step, domain, step_of_type
from ._errors import InputError
from ._links import Carry, Origin, carried, origins
from ._ports import Port, assigned, many_samples, ports
from ._program import ClientSpec, Program
from ._tables import Arguments, arranged, header
from ._waiting import wait_for
from .ckks import Parameters

Samples: TypeAlias = ArrayLike | Sequence[ArrayLike] | Mapping[str, ArrayLike]


class Options(TypedDict, total=False):
    """The keywords that `Function.compile`, `from_onnx`, `from_torch` and `from_sklearn` share. `None` is the default.

    Attributes:
        bounds: The least and greatest value, before normalisation, of the inputs that declare none. As for `Tensor`.
        step: Likewise, what their values are multiples of.
        target_error: The largest absolute error of any output. By default it follows how much the outputs vary.
        resolution: The smallest difference, other than none, that a comparison must decide. By default it is the
            operands' step, and without one a thousandth of the largest difference.
        alarms: `False` leaves out what lets decryption see that a value left its range or fell in a comparison's gap.
            Alarms tell the client something about the model's inner values.
        batch: Compiles for so many samples at once, which then share ciphertexts and all the work on them. Each input
            and output gains a first axis, or lengthens one of length 1. Calibration still takes single samples.
        divide_by: The client makes `(x / divide_by - mean) / std` of the first input before it encrypts it.
        mean: One number, or one for each channel.
        std: Likewise.
        clip: Whether the client clips an input to its bounds. By default it refuses it.
        relu: `"fitted"` for the cheapest polynomials that meet the target, or `"composite"` for the Cheddar paper's.
        max_depth: The most levels of multiplication without a bootstrap.
        memory_limit: The bytes of the server's device. The compiler trades time for memory to fit, and else refuses.
        ring: Fixes log2 N. Security is checked as always.
        insecure_ring: Fixes log2 N and gives up all security. For quick tests.
        parameters: An earlier `Program`, its `ClientSpec` or their `parameters`, to compile under. Its clients then
            keep their secret keys and their master keys.
        master_keys: Whether to leave room for master keys, whatever it costs. By default the compiler does if that
            costs under 10 % of the time.
        carry: The input that the first output comes back as in the next run; a list of inputs for the first outputs;
            or a dict from inputs to outputs' names. A carried value must stay within its input's bounds.
        spare_levels: Lets other programs take the results, and leaves them so many levels of multiplication.
        inputs_from: For each input that another program makes, that `Program` or its `ClientSpec`, or a pair of it and
            an output's name. This program is then compiled under the same parameters.
    """

    bounds: tuple[ArrayLike, ArrayLike] | None
    step: ArrayLike | None
    alarms: bool | None
    target_error: float | None
    resolution: float | None
    batch: int | None
    divide_by: float | None
    mean: ArrayLike | None
    std: ArrayLike | None
    clip: bool | None
    relu: Literal["fitted", "composite"] | None
    max_depth: int | None
    memory_limit: int | None
    ring: int | None
    insecure_ring: int | None
    parameters: Program | ClientSpec | Parameters | None
    master_keys: bool | None
    carry: Carry | None
    spare_levels: int | None
    inputs_from: Mapping[str, Origin] | None


def by_input(calibrate: Any, inputs: int) -> Arguments:
    """The samples of each input, by position and by name."""
    if isinstance(calibrate, Mapping):
        return (), calibrate
    return calibrate if inputs > 1 and isinstance(calibrate, (tuple, list)) else (calibrate,), {}


def _parameters(source: object) -> _native.Parameters:
    parameters = source.parameters if isinstance(source, (Program, ClientSpec)) else source
    return expect(parameters, Parameters, "give an earlier program, its client part or their parameters")._handle


def choices(options: Options) -> dict[str, Any]:
    """The options, checked, as Rust takes them."""
    if unknown := sorted(set(options) - set(Options.__annotations__)):
        raise InputError(f"{unknown[0]!r} is not an option; use one of {', '.join(Options.__annotations__)}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if given.get("relu", "fitted") not in ("fitted", "composite"):
        raise InputError(f'relu is {given["relu"]!r}; give "fitted" or "composite"')
    if {"ring", "insecure_ring"} <= set(given):
        raise InputError("ring and insecure_ring were both given; keep one")
    normalisation = None
    if {"divide_by", "mean", "std"} & set(given):
        mean, std = (reals(given.get(name, []), name).ravel().tolist() for name in ("mean", "std"))
        normalisation = real(given.get("divide_by", 1), "divide_by"), mean, std
    return {
        "bounds": checked_bounds(given.get("bounds")),
        "step": checked_step(given.get("step")),
        "alarms": bool(given.get("alarms", True)),
        "normalisation": normalisation,
        "clip": bool(given.get("clip")),
        "parameters": _parameters(given["parameters"]) if "parameters" in given else None,
        "master_keys": bool(given["master_keys"]) if "master_keys" in given else None,
        "inputs_from": origins(given.get("inputs_from")),
        "composite_relu": given.get("relu") == "composite",
        "memory_limit": optional_whole(given.get("memory_limit"), "memory_limit", 2**63),
        **{name: real(given[name], name) if name in given else None for name in ("target_error", "resolution")},
        **{
            name: optional_whole(given.get(name), name)
            for name in ("max_depth", "ring", "insecure_ring", "spare_levels")
        },
    }


def _batches(samples: list[list[Packed]], count: int, inputs: Sequence[Port]) -> list[list[Packed]]:
    """The samples, so many at a time. The first ones fill the last batch."""
    groups = ([samples[(start + i) % len(samples)] for i in range(count)] for start in range(0, len(samples), count))
    return [[(port.shape, _joined([s[at][1] for s in group])) for at, port in enumerate(inputs)] for group in groups]


def _joined(parts: list[Any]) -> Any:
    return b"".join(parts) if isinstance(parts[0], bytes) else [cell for part in parts for cell in part]


def _domains(inputs: Sequence[Port], samples: Arguments | None, chosen: dict[str, Any]) -> list[tuple[str, Any]]:
    names = [port.name for port in inputs]
    likely: list[Any] = [None] * len(inputs)
    if samples is not None and not inputs[0]._is_plain:
        values = assigned(names, *arranged(names, (), samples))
        likely = [step_of_type(value, port.shape) for value, port in zip(values, inputs, strict=True)]
    return [(name, domain(chosen["bounds"], chosen["step"], step)) for name, step in zip(names, likely, strict=True)]


def compiled(model: _native.Model, calibrate: Samples | None, options: Options) -> Program:
    inputs = ports(model.inputs())
    given, named = by_input(calibrate, len(inputs))
    samples = [] if calibrate is None else many_samples(inputs, (), (given, named))
    columns = header([*given, *named.values()][0]) if len(inputs) == 1 else []
    chosen = choices(options)
    chosen["domains"] = _domains(inputs, None if calibrate is None else (given, named), chosen)
    if options.get("batch") is not None:
        model = model.batched(count := whole(options["batch"], "batch", 1))
        samples = _batches(samples, count, ports(model.inputs()))
    chosen["carry"] = carried(options.get("carry"), [port.name for port in ports(model.outputs())])
    chosen |= {"samples": samples, "columns": columns}
    return Program._of(wait_for("compiling", lambda job: model.compile(chosen, job)))
