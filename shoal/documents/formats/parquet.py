"""Reads Parquet files in small batches of rows.

An oversized cell becomes a BadRecord value, which fails its row only if the field mapping uses that column.
"""

from collections.abc import Iterator
from typing import IO, Any

from shoal.documents.errors import BadRecord, build_too_large_error, quote_value
from shoal.documents.formats import Row
from shoal.errors import MissingExtra

ROW_BATCH_SIZE = 256
MAX_DICTIONARY_BYTES_PER_BATCH = 16_000_000
MAX_BYTES_PER_CHARACTER = 4
CELL_OVERHEAD_BYTES = 1 << 16  # allowance for offsets, and for kept fields under a small size limit
# A column chunk of up to this size is decoded even if it has oversized cells, to read its other rows.
MAX_OVERSIZED_CHUNK_BYTES = 100_000_000
DECODED_BYTES_PER_VALUE = 8


def read_parquet(file: IO[bytes], max_document_size: int) -> Iterator[Row]:
    """Yield the numbered rows of `file`. `max_document_size` is in characters, and applies to each cell."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise MissingExtra("Reading Parquet", "parquet") from None

    try:
        parquet_file = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        groups = (
            _read_row_group(file, parquet_file, index, max_document_size)
            for index in range(parquet_file.num_row_groups)
        )
        yield from enumerate((row for rows in groups for row in rows), 1)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise BadRecord("malformed", f"not a readable Parquet file ({quote_value(str(error))})") from None


def _read_row_group(
    file: IO[bytes], parquet_file: Any, group_index: int, max_size: int
) -> Iterator[dict[str, Any]]:
    """Yield a row group's records.

    pyarrow decodes whole pages, so a large column chunk whose mean cell size is over the limit is skipped.
    """
    group, names = parquet_file.metadata.row_group(group_index), parquet_file.schema_arrow.names
    max_cell_bytes = MAX_BYTES_PER_CHARACTER * max_size + CELL_OVERHEAD_BYTES
    skipped_columns, dictionary_columns = {}, []
    for leaf_index, path in enumerate(parquet_file.reader.column_paths):
        chunk = group.column(leaf_index)
        size = chunk.total_uncompressed_size + DECODED_BYTES_PER_VALUE * chunk.num_values
        if size > max(MAX_OVERSIZED_CHUNK_BYTES, group.num_rows * max_cell_bytes):
            message = (
                f"the column {quote_value(path[0])} takes {size:,} bytes in this row group of "
                f"{group.num_rows:,} rows, more than --max-document-size ({max_size:,}) allows"
            )
            skipped_columns[path[0]] = BadRecord("too_large", message)
        elif (
            chunk.has_dictionary_page
            and chunk.physical_type == "BYTE_ARRAY"
            and len(path) == 1
            and chunk.total_uncompressed_size * ROW_BATCH_SIZE > MAX_DICTIONARY_BYTES_PER_BATCH
        ):
            dictionary_columns.append(path[0])
    batch_size = _choose_batch_size(file, parquet_file, group_index, dictionary_columns)
    selected_columns = [name for name in names if name not in skipped_columns] if skipped_columns else None
    for batch in parquet_file.iter_batches(batch_size, [group_index], selected_columns, use_threads=False):
        columns = {
            name: _convert_column(column, max_cell_bytes, max_size)
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
        }
        columns |= {name: [error] * batch.num_rows for name, error in skipped_columns.items()}
        yield from (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))


def _choose_batch_size(
    file: IO[bytes], parquet_file: Any, group_index: int, dictionary_columns: list[str]
) -> int:
    """Return the rows per batch: fewer for long dictionary values, which are copied into every row."""
    if not dictionary_columns:
        return ROW_BATCH_SIZE
    import pyarrow.compute
    import pyarrow.parquet

    encoded = pyarrow.parquet.ParquetFile(
        file,
        metadata=parquet_file.metadata,
        read_dictionary=dictionary_columns,
        buffer_size=1 << 20,
        pre_buffer=False,
    )
    # The first row of a column that is left encoded comes with the whole dictionary.
    first_row = next(encoded.iter_batches(1, [group_index], dictionary_columns, use_threads=False), None)
    row_bytes = sum(
        pyarrow.compute.max(pyarrow.compute.binary_length(column.dictionary)).as_py() or 0
        for column in (first_row.columns if first_row else ())
        if pyarrow.types.is_dictionary(column.type)
    )
    return min(max(MAX_DICTIONARY_BYTES_PER_BATCH // max(row_bytes, 1), 1), ROW_BATCH_SIZE)


def _convert_column(column: Any, max_cell_bytes: int, max_size: int) -> list[Any]:
    import pyarrow

    if pyarrow.types.is_timestamp(column.type):  # pandas writes nanoseconds, which a datetime cannot hold
        column = column.cast(pyarrow.timestamp("us", column.type.tz), safe=False)
    if column.nbytes <= max_size:
        return list(column.to_pylist())
    if pyarrow.types.is_dictionary(column.type):  # otherwise a cell's size would include the whole dictionary
        column = column.dictionary_decode()
    cells = (column.slice(index, 1) for index in range(len(column)))
    values = (
        cell[0].as_py() if _measure_cell(cell) <= max_cell_bytes else build_too_large_error(max_size)
        for cell in cells
    )
    max_length = max_size + CELL_OVERHEAD_BYTES
    return [
        build_too_large_error(max_size) if isinstance(value, str) and len(value) > max_length else value
        for value in values
    ]


def _measure_cell(cell: Any) -> int:
    """Return the bytes of a one-row array. `nbytes` alone would include buffers that a view type shares."""
    import pyarrow

    if pyarrow.types.is_string_view(cell.type) or pyarrow.types.is_binary_view(cell.type):
        cell = cell.cast(pyarrow.large_binary())
    return int(cell.nbytes)
