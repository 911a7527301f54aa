"""Frames, whose columns are matched by name as the command matches a table's."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ._errors import InputError

# Arrays by position and by name.
Arguments: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]


def header(value: Any) -> list[str]:
    """The names of a frame's columns, or of the cells of one of its rows. It is empty unless they tell them apart."""
    names = list(getattr(value, "columns", value.index if hasattr(value, "iloc") else ()))
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []


def arranged(inputs: Sequence[str], columns: Sequence[str], arguments: Arguments) -> Arguments:
    """Spreads a lone frame over several inputs, or puts its columns in the order that one was calibrated on."""
    given, named = arguments
    values = [*given, *named.values()]
    if len(values) != 1 or not (found := header(table := values[0])):
        return arguments
    if len(inputs) > 1:
        return ((), {name: table[name] for name in inputs}) if given and set(inputs) <= set(found) else arguments
    if missing := [name for name in columns if name not in found]:
        raise InputError(
            f"the frame lacks {missing}, on which the program was calibrated; add them, or give frame.to_numpy() to "
            "take its columns as they stand"
        )
    table = table[list(columns)] if columns else table
    return [table for _ in given], dict.fromkeys(named, table)
