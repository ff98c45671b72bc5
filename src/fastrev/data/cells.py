"""Columns of cells from any library, in the two forms that fastrev works on.

Strings that came in Arrow's memory stay there, and every other column is a NumPy array. So a cell
becomes a Python object only if it was one already, or if its type is a rare one.

Arrow's own conversions import pandas wherever it is installed, which takes longer than reading
most files. That is why arrays cross here by their buffers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastrev._kernels.text.tokenizer import pack
from fastrev._utils.arrays import Bools, Bytes, Int64s
from fastrev.data.values import as_column

Cells = Any
"""A one-dimensional NumPy array, or an Arrow `ChunkedArray` of strings that has no nulls."""


def object_cells(values: Sequence[Any]) -> Cells:
    """Python's own values as a column, even if they are lists."""
    return np.fromiter(values, object, len(values))


def as_cells(values: Any, name: str) -> Cells:
    """Convert a sequence, or a column of pandas, Polars or Arrow. Errors call it `name`."""
    if isinstance(values, np.ndarray | list | tuple):
        return as_column(values, name)
    arrow = _arrow_form(values)
    return as_column(values, name) if arrow is None else from_arrow(arrow)


def _arrow_form(values: Any) -> Any:
    """The column as an Arrow array, or None if NumPy holds it already or Arrow cannot."""
    dtype = getattr(values, "dtype", None)
    library = type(values).__module__.partition(".")[0]
    if isinstance(dtype, np.dtype) or library not in ("pandas", "polars", "pyarrow"):
        return None
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if dtype is None:
        return None
    try:
        if library == "polars":
            return None if dtype.is_object() else values.to_arrow()
        return pa.array(values)
    except (pa.ArrowException, UnicodeError, TypeError):
        return None


def from_arrow(array: Any) -> Cells:
    """Convert an Arrow `Array` or `ChunkedArray` of any type."""
    import pyarrow as pa

    column = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
    kind = column.type
    if not len(column):
        return np.empty(0, object)
    if pa.types.is_dictionary(kind):
        if _holds_strings(kind.value_type) and not column.null_count:
            return column
        decoded = [chunk.dictionary.take(chunk.indices) for chunk in column.chunks]
        return from_arrow(pa.chunked_array(decoded))
    if pa.types.is_string_view(kind):
        return from_arrow(column.cast(pa.large_string()))
    if _holds_strings(kind):
        return _nulls_as_blanks(column)
    if pa.types.is_date(kind):
        return from_arrow(column.cast(pa.timestamp("s")))
    if pa.types.is_timestamp(kind):
        return _as_numpy(column, f"M8[{kind.unit}]", missing=np.datetime64("NaT", kind.unit))
    if pa.types.is_floating(kind):
        return _as_numpy(column, f"f{kind.byte_width}", missing=None)
    if pa.types.is_integer(kind):
        letter = "i" if pa.types.is_signed_integer(kind) else "u"
        return _as_numpy(column, f"{letter}{kind.byte_width}", missing=None)
    if _holds_vectors(kind):
        vectors = (vector for chunk in column.chunks for vector in _vectors_of(chunk))
        return np.fromiter(vectors, object, len(column))
    return np.fromiter(column.to_pylist(), object, len(column))


def _holds_vectors(kind: Any) -> bool:
    import pyarrow as pa

    if not isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return False
    return bool(pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type))


def _vectors_of(lists: Any) -> list[NDArray[Any] | None]:
    """Each list of numbers as a view of one array, so that no number becomes a Python object."""
    numbers = from_arrow(lists.flatten())  # which has nothing for a null list
    vectors: list[NDArray[Any] | None] = []
    start = 0
    for length in lists.value_lengths().to_pylist():
        vectors.append(None if length is None else numbers[start : start + length])
        start += length or 0
    return vectors


def _holds_strings(kind: Any) -> bool:
    import pyarrow as pa

    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def arrow_strings(texts: list[str]) -> Cells:
    """Python's strings as Arrow's."""
    import pyarrow as pa

    packed, offsets = pack(texts)
    array = pa.LargeStringArray.from_buffers(
        len(texts), pa.py_buffer(offsets), pa.py_buffer(packed)
    )
    return pa.chunked_array([array])


def _nulls_as_blanks(column: Any) -> Any:
    if not column.null_count:
        return column
    blank = arrow_strings([""]).cast(column.type)[0]
    return column.fill_null(blank)


def _as_numpy(column: Any, dtype: DTypeLike, missing: Any) -> NDArray[Any]:
    """A column of a fixed width, with `missing` for each null. It may share the column's memory.

    None beside numbers makes an array of objects, in which an integer keeps all its digits.
    """
    pieces = []
    for chunk in filter(len, column.chunks):
        validity, data = chunk.buffers()
        rows = slice(chunk.offset, chunk.offset + len(chunk))
        values = np.frombuffer(data, dtype, count=rows.stop)[rows]
        if chunk.null_count:
            is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows]
            values = np.where(is_valid, values, missing)
        pieces.append(values)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def in_arrow(cells: Cells) -> bool:
    """Whether the cells are strings in Arrow's memory."""
    return not isinstance(cells, np.ndarray)


def as_list(cells: Cells) -> list[Any]:
    """The cells as Python values."""
    if in_arrow(cells):
        return list(cells.to_pylist())
    return list(cells) if cells.dtype.kind == "M" else cells.tolist()


def utf8(cells: Cells) -> tuple[Bytes, Int64s]:
    """Arrow's strings as the tokenizer's `pack` gives them. The bytes of one chunk are shared."""
    import pyarrow as pa

    chunk = cells
    if pa.types.is_dictionary(chunk.type):
        chunk = chunk.cast(pa.large_string())
    if isinstance(chunk, pa.ChunkedArray):
        chunk = chunk.chunk(0) if chunk.num_chunks == 1 else chunk.combine_chunks()
    _, offset_buffer, data = chunk.buffers()
    dtype = np.int64 if pa.types.is_large_string(chunk.type) else np.int32
    offsets = np.frombuffer(offset_buffer, dtype, count=chunk.offset + len(chunk) + 1)
    packed = np.frombuffer(data or b"", np.uint8)
    return packed, offsets[chunk.offset :].astype(np.int64, copy=False)


def chosen_rows(cells: Cells, mask: Bools) -> Cells:
    """The cells that the mask marks."""
    if not in_arrow(cells):
        return cells[mask]
    import pyarrow as pa

    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return cells.filter(pa.BooleanArray.from_buffers(pa.bool_(), len(mask), [None, bits]))


def as_integers(cells: Cells) -> Int64s | None:
    """The cells as 64-bit integers, or None unless each is a number that is exactly one."""
    if in_arrow(cells) or cells.dtype.kind not in "iuf" or not len(cells):
        return None
    if cells.dtype.kind == "f":
        largest_exact = 2.0 ** (np.finfo(cells.dtype).nmant + 1)
        if not (np.abs(cells).max() <= largest_exact and np.array_equal(cells, np.trunc(cells))):
            return None
    elif cells.dtype == np.uint64 and cells.max() > np.iinfo(np.int64).max:
        return None
    return np.ascontiguousarray(cells, np.int64)
