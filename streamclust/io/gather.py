"""Copy Arrow columns into a row-major array, and check their values on the way.

The copy goes tile by tile, so that a tile's rows are still in the first-level cache when the
next column is written into them, and when they are checked. Eight neighbouring columns of the
output's own type are transposed in registers. One pass over the data.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamclust.arrays import Ints, Rows
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.llvm import shuffled
from streamclust.kernels.screening import all_in_range, mark
from streamclust.kernels.threads import run_split

_TILE_VALUES = 2048
_FEWEST_TILE_ROWS = 32
_SQUARE = 8  # rows and columns that are transposed at once

# The commonest types are read in place. Arrow casts the others first.
_FLOAT64, _FLOAT32, _INT64, _INT32, _UINT8 = range(5)
_CODES = {
    pa.float64().id: _FLOAT64,
    pa.float32().id: _FLOAT32,
    pa.int64().id: _INT64,
    pa.int32().id: _INT32,
    pa.uint8().id: _UINT8,
}
_NUMPY_CODES: dict[Any, int] = {np.dtype(np.float64): _FLOAT64, np.dtype(np.float32): _FLOAT32}
_CASTS = {pa.uint32().id: pa.float64(), pa.uint64().id: pa.float64()}
_NEED_FLOAT64 = (_FLOAT64, _INT64, _INT32)


class Columns:
    """Equally long columns: Arrow arrays of numbers, and (n, length) NumPy arrays of vectors."""

    def __init__(self, columns: Sequence[pa.Array | NDArray[Any]]) -> None:
        self._blocks: list[tuple[int, NDArray[Any]]] = []
        self._owners = []  # the kernel holds only addresses
        addresses: list[tuple[int, int, int, int, int]] = []
        self.width, self.fits_float32 = 0, True
        for column in columns:
            if isinstance(column, np.ndarray):
                if (code := _column_major_code(column)) is None:
                    self._blocks.append((self.width, column))
                else:
                    first, step = column.ctypes.data, column.strides[1]
                    indices = range(column.shape[1])
                    addresses += [(self.width + i, code, first + i * step, 0, 0) for i in indices]
                    self._owners.append(column)
                self.fits_float32 &= np.can_cast(column.dtype, np.float32)
                self.width += column.shape[1]
                continue
            if (code := _CODES.get(column.type.id)) is None:
                column = column.cast(_CASTS.get(column.type.id, pa.float32()), safe=False)
                code = _CODES[column.type.id]
            validity, data = column.buffers()
            nulls = validity.address if column.null_count else 0
            addresses.append((self.width, code, data.address, nulls, column.offset))
            self._owners.append(column)
            self.fits_float32 &= code not in _NEED_FLOAT64
            self.width += 1
        self._addresses = np.array(addresses, np.int64).reshape(-1, 5)

    def view(self, start: int, stop: int) -> Rows | None:
        """These rows without a copy, if they are laid out as kernels need them."""
        if len(self._blocks) == 1 and not self._owners:
            rows = self._blocks[0][1][start:stop]
            if rows.dtype in (np.float32, np.float64) and rows.flags.c_contiguous:
                return rows
        return None

    def copy(self, start: int, out: Rows) -> bool:
        """Fill `out` with the rows from `start`, NaN for null. Returns `all_in_range(out)`."""
        verdicts: list[bool] = []

        def copy_range(first: int, stop: int) -> None:
            verdicts.append(self._copy(start + first, out[first:stop]))

        run_split(copy_range, len(out), 16 * self.width)
        return all(verdicts)

    def _copy(self, start: int, out: Rows) -> bool:
        for first, block in self._blocks:
            out[:, first : first + block.shape[1]] = block[start : start + len(out)]
        if not self._owners:
            return all_in_range(out)
        return _gather(self._addresses, start, out, out.reshape(-1))


def _column_major_code(array: NDArray[Any]) -> int | None:
    """A pandas block or a Fortran array is gathered like Arrow's columns, twice as fast."""
    if array.flags.c_contiguous or array.strides[0] != array.itemsize:
        return None
    return _NUMPY_CODES.get(array.dtype)


@intrinsic  # type: ignore[untyped-decorator]
def _load(typing_context: Any, address: Any, index: Any, kind: Any) -> Any:
    """`((kind *) address)[index]`, at any alignment."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_data_type(signature.return_type)
        pointer = builder.inttoptr(arguments[0], element.as_pointer())
        return builder.load(builder.gep(pointer, [arguments[1]]), align=1)

    return kind.instance_type(types.int64, types.int64, kind), generate


@intrinsic  # type: ignore[untyped-decorator]
def _transpose(typing_context: Any, firsts: Any, index: Any, flat: Any, at: Any, width: Any) -> Any:
    """Write the columns at the addresses `firsts`, from `index`, as rows from `flat[at]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses, out = (
            context.make_array(signature.args[n])(context, builder, arguments[n]).data
            for n in (0, 2)
        )
        element = context.get_data_type(flat.dtype)
        vector = ir.VectorType(element, _SQUARE).as_pointer()
        vectors, offset = [], arguments[3]
        for column in range(_SQUARE):
            address = builder.load(builder.gep(addresses, [ir.IntType(32)(column)]))
            first = builder.gep(builder.inttoptr(address, element.as_pointer()), [arguments[1]])
            vectors.append(builder.load(builder.bitcast(first, vector), align=1))
        # Interleaving the first half with the second moves one bit of the column to the end.
        half = _SQUARE // 2
        mixed = [lane + side for lane in range(half) for side in (0, _SQUARE)]
        for _bit in range(_SQUARE.bit_length() - 1):
            vectors = [
                shuffled(builder, vectors[pair], vectors[pair + half], [low + at for at in mixed])
                for pair in range(half)
                for low in (0, half)
            ]
        for row in vectors:
            builder.store(row, builder.bitcast(builder.gep(out, [offset]), vector), align=1)
            offset = builder.add(offset, arguments[4])

    return types.void(firsts, types.int64, flat, types.int64, types.int64), generate


@inline
def _starts_a_square(addresses: Ints, column: int, code: int) -> bool:
    """Whether the columns from here are neighbours in a row, and all have this type."""
    if column + _SQUARE > len(addresses):
        return False
    alike = addresses[column + _SQUARE - 1, 0] - addresses[column, 0] == _SQUARE - 1
    for other in range(column, column + _SQUARE):
        alike &= addresses[other, 1] == code
    return bool(alike)


@kernel
def _gather(addresses: Ints, start: int, out: Rows, flat: Rows) -> bool:
    n_rows, width = out.shape
    tile = max(_FEWEST_TILE_ROWS, _TILE_VALUES // width // _SQUARE * _SQUARE)
    firsts, in_square = np.empty(len(addresses), np.int64), np.zeros(len(addresses), np.bool_)
    squares, n_squares = np.empty(len(addresses), np.int64), 0
    for column in range(len(addresses)):
        firsts[column] = addresses[column, 2] + (addresses[column, 4] + start) * out.itemsize
        own_code = _FLOAT64 if out.itemsize == 8 else _FLOAT32
        if not in_square[column] and _starts_a_square(addresses, column, own_code):
            squares[n_squares], n_squares = column, n_squares + 1
            for other in range(column, column + _SQUARE):
                in_square[other] = True
    in_range = True
    for top in range(0, n_rows, tile):
        bottom = min(top + tile, n_rows)
        rows = range(np.uint64(top), np.uint64(bottom))
        is_square = (bottom - top) % _SQUARE == 0
        for square in range(n_squares if is_square else 0):
            column = squares[square]
            for first in range(top, bottom, _SQUARE):
                _transpose(
                    firsts[column:], first, flat, first * width + addresses[column, 0], width
                )
        for column in range(len(addresses)):
            index, code = np.uint64(addresses[column, 0]), addresses[column, 1]
            data, nulls = addresses[column, 2], addresses[column, 3]
            shift = addresses[column, 4] + start
            if is_square and in_square[column]:
                pass
            elif code == _FLOAT64:
                for row in rows:
                    out[row, index] = _load(data, shift + np.int64(row), np.float64)
            elif code == _FLOAT32:
                for row in rows:
                    out[row, index] = _load(data, shift + np.int64(row), np.float32)
            elif code == _INT64:
                for row in rows:
                    out[row, index] = _load(data, shift + np.int64(row), np.int64)
            elif code == _INT32:
                for row in rows:
                    out[row, index] = _load(data, shift + np.int64(row), np.int32)
            else:
                for row in rows:
                    out[row, index] = _load(data, shift + np.int64(row), np.uint8)
            if nulls:
                for row in rows:
                    bit = shift + np.int64(row)
                    if not _load(nulls, bit >> 3, np.uint8) >> (bit & 7) & 1:
                        out[row, index] = np.nan
        in_range &= not np.isnan(mark(flat[top * width : bottom * width]))
    return in_range
