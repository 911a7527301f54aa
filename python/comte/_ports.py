"""A program's inputs and outputs, and the matching of arrays to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._arguments import Packed, Reals, pack, reals
from ._errors import InputError
from ._tables import Arguments, arranged, by_column, plain_cells


@dataclass(frozen=True)
class Port:
    """An input or an output.

    Attributes:
        name: Its name.
        shape: Its shape.
        bounds: The widest bounds of an input's elements, before normalisation.
        classes: The names of the classes that an output scores or picks, if the model has them. For an input of text,
            the categories that the model knows.
        is_class: Whether an output holds chosen classes, not scores.
        is_text: Whether an input takes text, and not numbers.
    """

    name: str
    shape: tuple[int, ...]
    bounds: tuple[float, float] | None
    classes: tuple[str, ...]
    is_class: bool
    is_text: bool = False
    # Whether the client's steps read it, so that values may be missing.
    _is_plain: bool = field(default=False, repr=False)


def ports(facts: Sequence[tuple[Any, ...]]) -> tuple[Port, ...]:
    return tuple(
        Port(name, tuple(shape), bounds, tuple(classes), *flags) for name, shape, bounds, classes, *flags in facts
    )


def assigned(names: Sequence[str], given: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
    """One value for each input, from arguments by position and by name."""
    if len(given) > len(names) or set(named) != set(names[len(given) :]):
        found = f"{len(given)} by position" + (f" and {list(named)} by name" if named else "")
        missing = [name for name in names[len(given) :] if name not in named]
        unknown = [name for name in named if name not in names]
        cause = f", without {missing}" if missing else f", of which {unknown} is no input" if unknown else ""
        remedy = "unpack the mapping with **" if given and isinstance(given[0], Mapping) else "give one array for each"
        raise InputError(f"the inputs are {list(names)}, and it was given {found}{cause}; {remedy}")
    return [*given, *(named[name] for name in names[len(given) :])]


def matched(names: Sequence[str], given: Sequence[Any], named: Mapping[str, Any]) -> list[Reals]:
    values = assigned(names, given, named)
    return [reals(value, f"input {name!r}") for name, value in zip(names, values, strict=True)]


def _arrays(inputs: Sequence[Port], columns: Sequence[str], arguments: Arguments) -> list[Reals]:
    names = [port.name for port in inputs]
    if not inputs[0]._is_plain:
        return matched(names, *arranged(names, columns, arguments))
    are_columns = all(port.shape[-1:] == (1,) for port in inputs)
    values = assigned(names, *((are_columns and by_column(names, arguments)) or arranged(names, columns, arguments)))
    return [plain_cells(value, port.name, port.is_text) for port, value in zip(inputs, values, strict=True)]


def one_sample(inputs: Sequence[Port], columns: Sequence[str], arguments: Arguments) -> list[Packed]:
    return [pack(array) for array in _arrays(inputs, columns, arguments)]


def many_samples(inputs: Sequence[Port], columns: Sequence[str], arguments: Arguments) -> list[list[Packed]]:
    arrays = _arrays(inputs, columns, arguments)
    stacks = [_stacked(port, array) for port, array in zip(inputs, arrays, strict=True)]
    if len({len(stack) for stack in stacks}) > 1:
        raise InputError(f"the inputs have {[len(stack) for stack in stacks]} samples; give the same number of each")
    return [[pack(array) for array in sample] for sample in zip(*stacks, strict=True)]


def _stacked(port: Port, array: Reals) -> Reals:
    """The array with a first axis that counts samples: it has one already, is one sample, or is batches joined."""
    joined = bool(port.shape) and array.shape[1:] == port.shape[1:] and array.ndim > 0
    if array.size and (
        _trimmed(port.shape) in (_trimmed(array.shape[1:]), _trimmed(array.shape))
        or (joined and len(array) % port.shape[0] == 0)
    ):
        return array.reshape(-1, *port.shape)
    raise InputError(
        f"the samples of input {port.name!r} have shape {array.shape}, and it takes {port.shape}; "
        "stack one or more along a first axis"
    )


def _trimmed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return _trimmed(shape[1:]) if shape[:1] == (1,) else shape


def results(outputs: Sequence[Port], arrays: Sequence[Reals]) -> Any:
    """The one output, or a tuple of several. Chosen classes are integers, or their names."""

    def result(port: Port, array: Reals) -> Any:
        if port.is_class and port.classes:
            return np.array(port.classes)[array.astype(np.int64)]
        return array.astype(np.int64) if port.is_class and np.all(array == array.round()) else array

    finished = tuple(map(result, outputs, arrays))
    return finished[0] if len(finished) == 1 else finished
