"""Converts lists, arrays and data frame columns to documents."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from shoal.documents.errors import BadRecord, quote_value
from shoal.documents.field_mapping import FieldMapping
from shoal.documents.generated_ids import ContentIdGenerator
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.settings.reading import ReadingSettings


class BadInput(ShoalError, ValueError):
    """Raised for an invalid argument or parameter of the Python API."""


def build_documents(
    texts: Iterable[Any], ids: Iterable[Any] | None, timestamps: Iterable[Any] | None, id_prefix: str
) -> list[Document]:
    """Return one document per row. Raises BadInput if a column or a value is malformed.

    Args:
        texts: The texts. A missing text becomes an empty one, so that results align with the rows.
        ids: One id per text, or None.
        timestamps: One event time per text, or None.
        id_prefix: The prefix of the ids that are generated for rows without one.
    """
    rows = _read_column(texts, "texts")
    optional_columns = {"ids": ids, "timestamps": timestamps}
    columns = {
        name: [None] * len(rows) if column is None else _read_column(column, name)
        for name, column in optional_columns.items()
    }
    for name, column in columns.items():
        if len(column) != len(rows):
            raise BadInput(
                f"There are {len(rows):,} texts and {len(column):,} {name}; pass one for each text."
            )
    field_mapping = FieldMapping.from_settings(ReadingSettings())
    documents = []
    for row, (text, id, timestamp) in enumerate(zip(rows, *columns.values(), strict=True)):
        if not isinstance(text, str | None):
            raise BadInput(
                f"Row {row} holds {quote_value(text)}, not a text. Pass one string for each document."
            )
        try:
            documents.append(
                field_mapping.build_document({"text": text or "", "id": id, "timestamp": timestamp})
            )
        except BadRecord as error:
            raise BadInput(f"Row {row}: {error}.") from None
    ContentIdGenerator(id_prefix, id_prefix).assign_ids(documents)
    return documents


def _read_column(column: Iterable[Any], name: str) -> list[Any]:
    if getattr(column, "ndim", 1) != 1 or hasattr(column, "columns"):
        raise BadInput(f'The {name} must be one column, such as frame["text"], not a table.')
    if isinstance(column, str | bytes | Mapping | Set) or not isinstance(column, Iterable):
        raise BadInput(f"The {name} must be a list or a column, not one {type(column).__name__}.")
    return [value if type(value) is str else _to_builtin(value) for value in column]


def _to_builtin(value: Any) -> Any:
    """Return `value` as a built-in Python type, or None for any representation of a missing value."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")  # `item` returns an int for finer units
    if isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value):
        return None
    return value.to_pydatetime(warn=False) if hasattr(value, "to_pydatetime") else value
