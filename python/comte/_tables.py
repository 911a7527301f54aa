"""Frames, whose columns are matched by name as the command matches a table's, and their text and empty cells."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._arguments import reals
from ._errors import InputError

# Arrays by position and by name.
Arguments: TypeAlias = tuple[Sequence[Any], Mapping[str, Any]]


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "iloc")


def header(value: Any) -> list[str]:
    """The names of a frame's columns, or of the cells of one of its rows. It is empty unless they tell them apart."""
    names = list(getattr(value, "columns", value.index if hasattr(value, "iloc") else ()))
    return names if all(isinstance(name, str) for name in names) and len(set(names)) == len(names) else []


def arranged(inputs: Sequence[str], columns: Sequence[str], arguments: Arguments) -> Arguments:
    """Spreads a lone frame over several inputs, or puts its columns in the order that one was calibrated on."""
    given, named = arguments
    values = [*given, *named.values()]
    if len(values) == len(inputs) == 1 and isinstance(row := values[0], Mapping) and set() < set(columns) <= set(row):
        cells = np.stack([np.asarray(row[name], object) for name in columns], -1).tolist()
        return [cells for _ in given], dict.fromkeys(named, cells)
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


def by_column(inputs: Sequence[str], arguments: Arguments) -> Arguments | None:
    """Spreads a lone frame, row or dict over inputs that are one column each: by its names, or else in order."""
    given, named = arguments
    if len(given) != 1 or named:
        return None
    table = given[0]
    if found := [name for name in table if isinstance(name, str)] if isinstance(table, Mapping) else header(table):
        # skl2onnx makes an identifier of each name.
        names = {re.sub(r"[^\w+]|^(?=\d)", "_", name): name for name in found} | {name: name for name in found}
        if not (missing := [name for name in inputs if name not in names]):
            return [np.asarray(table[names[name]], object)[..., None] for name in inputs], {}
        if len(inputs) > 1:
            raise InputError(f"the frame lacks {missing}, which the model takes; add them")
    if len(inputs) == 1:
        return None
    cells = np.asarray(table, object)
    if cells.shape[-1:] != (len(inputs),):
        raise InputError(f"the model takes the columns {list(inputs)}, and was given shape {cells.shape}; give each")
    return [cells[..., [place]] for place in range(len(inputs))], {}


def is_missing(cell: Any) -> bool:
    """Whether a cell is `None`, NaN or pandas' `NA`."""
    return (
        cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, (float, np.floating)) and np.isnan(cell))
    )


def plain_cells(values: Any, name: str, is_text: bool) -> NDArray[Any]:
    """An input of the client's steps: doubles with NaN where one is missing, or else text with `None` there."""
    kind = getattr(getattr(values, "dtype", None), "kind", "O")
    if not is_text and (kind != "O" or hasattr(values, "detach")):
        return reals(values, f"input {name!r}")
    cells = np.asarray(values, object)
    if is_text:
        return np.array([None if is_missing(cell) else str(cell) for cell in cells.flat], object).reshape(cells.shape)
    if texts := [cell for cell in cells.flat if isinstance(cell, str)]:
        raise InputError(f"input {name!r} holds the text {texts[0]!r}; the model takes numbers there")
    return reals([np.nan if is_missing(cell) else cell for cell in cells.flat], f"input {name!r}").reshape(cells.shape)
