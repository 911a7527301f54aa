"""Encoders of categories. Their tables come from trying each category, which covers all their settings alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from .._tables import is_missing
from ._writer import DOUBLE, ML, OWN, Column, Writer, columns_of, doubles

ENCODERS = (OneHotEncoder, OrdinalEncoder, TargetEncoder)

# How the importer spells the category of an empty cell of text.
_MISSING_TEXT = "nan"


def looked_up(writer: Writer, column: Column, keys: Sequence[Any], values: Any, default: float | None) -> Column:
    """The value of the column's key. With no default, the client refuses any other."""
    attributes = {"values_tensor": doubles(values)}
    if column.is_text:
        attributes["keys_strings"] = [_MISSING_TEXT if is_missing(key) else str(key) for key in keys]
    else:
        attributes["keys_tensor"] = doubles([np.nan if is_missing(key) else key for key in keys])
    if default is None:
        return Column(writer.node("Categories", writer.joined([column]), domain=OWN, **attributes))
    attributes["default_tensor"] = doubles([default])
    return Column(writer.node("LabelEncoder", writer.joined([column]), domain=ML, **attributes))


def encoded(writer: Writer, encoder: Any, columns: list[Column], rows: Any) -> list[Column]:
    outputs: list[Column] = []
    for place, (column, width) in enumerate(zip(columns, _widths(encoder, rows), strict=True)):
        span = slice(len(outputs), len(outputs) + width)
        keys = [key for key in encoder.categories_[place] if not is_missing(key)]
        stranger = "\0".join(["", *map(str, keys)]) if column.is_text else max(map(float, keys), default=0) + 1
        unknown = _tried(encoder, place, [stranger], span)
        keys += [] if _tried(encoder, place, [column.missing], span) is None else [column.missing]
        if (table := _tried(encoder, place, keys, span)) is None:
            raise TypeError(f"{writer.step} refuses its own categories")
        if width == 0:
            continue
        own = [
            looked_up(writer, column, keys, values, None if unknown is None else unknown[0, index])
            for index, values in enumerate(table.T)
        ]
        if isinstance(encoder, OneHotEncoder):
            flags = writer.node("OneHotEncoder", own[0].tensor, domain=ML, cats_int64s=range(1, width + 1), zeros=1)
            flags = writer.node("Reshape", flags, writer.constant([1, width], np.int64))
            own = columns_of(writer.cast(flags, DOUBLE), width, is_flag=True)
        outputs += own
    return outputs


def _widths(encoder: Any, rows: Any) -> list[int]:
    """The columns that each column becomes."""
    count = len(encoder.categories_)
    if not isinstance(encoder, OneHotEncoder):
        return [encoder.transform(rows).shape[1] // count] * count
    infrequent = getattr(encoder, "infrequent_categories_", [None] * count)
    dropped = [None] * count if encoder.drop_idx_ is None else encoder.drop_idx_
    return [
        len(categories) - (0 if rare is None else len(rare) - 1) - (drop is not None)
        for categories, rare, drop in zip(encoder.categories_, infrequent, dropped, strict=True)
    ]


def _tried(encoder: Any, place: int, keys: list[Any], span: slice) -> Any:
    """A row for each key in one column, or `None` if the encoder refuses one.

    A one-hot row comes as one number: the place of its 1, counted from 1, or 0 if it has none.
    """
    rows = np.empty((len(keys), len(encoder.categories_)), object)
    rows[:] = [categories[0] for categories in encoder.categories_]
    rows[:, place] = keys
    try:
        result = encoder.transform(rows)
    except (TypeError, ValueError):
        return None
    table = (result.tocsr() if hasattr(result, "tocsr") else np.asarray(result, np.float64))[:, span]
    return table @ np.arange(1, table.shape[1] + 1)[:, None] if isinstance(encoder, OneHotEncoder) else table
