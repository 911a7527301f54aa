"""The options that pass outputs on to later runs."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from . import _native
from ._arguments import expect
from ._errors import InputError
from ._program import ClientSpec, Program

Carry: TypeAlias = str | Sequence[str] | Mapping[str, str]
Origin: TypeAlias = Program | ClientSpec | tuple[Program | ClientSpec, str]


def carried(carry: Carry | None, outputs: Sequence[str]) -> list[tuple[str, str]]:
    """Each carried input, with the output that comes back as it."""
    remedy = "give an input's name, a list of names, or a dict from inputs to outputs"
    if isinstance(carry, Mapping):
        pairs = list(carry.items())
    elif carry is None or isinstance(carry, (str, Sequence)):
        inputs = [carry] if isinstance(carry, str) else carry or []
        if len(inputs) > len(outputs):
            raise InputError(
                f"{len(inputs)} inputs are carried, and the outputs are {list(outputs)}; return one for each"
            )
        pairs = list(zip(inputs, outputs, strict=False))
    else:
        raise InputError(f"carry is {carry!r}; {remedy}")
    return [(expect(name, str, remedy), expect(output, str, remedy)) for name, output in pairs]


def origins(inputs_from: Mapping[str, Origin] | None) -> list[tuple[str, _native.ClientSpec, str]]:
    """Each input that another program makes, with that program and its output."""
    remedy = 'write inputs_from={"x": program}, or {"x": (program, "output")}'
    if not isinstance(inputs_from, (Mapping, type(None))):
        raise InputError(f"inputs_from is a {type(inputs_from).__name__}; {remedy}")
    found = []
    for name, origin in (inputs_from or {}).items():
        program, output = origin if isinstance(origin, tuple) and len(origin) == 2 else (origin, None)
        spec = program.client_spec() if isinstance(program, Program) else expect(program, ClientSpec, remedy)
        outputs = [port.name for port in spec.outputs]
        if output is None and len(outputs) > 1:
            raise InputError(f"the program for input {name!r} has the outputs {outputs}; give (program, output)")
        found.append(
            (expect(name, str, remedy), spec._handle, outputs[0] if output is None else expect(output, str, remedy))
        )
    return found
