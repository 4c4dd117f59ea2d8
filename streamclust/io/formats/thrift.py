"""The sizes of a Parquet file's footer and pages, which pyarrow tells only by taking that memory.

They lie in the structs that parquet.thrift describes, in Thrift's compact protocol.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
# The numbers of fields in their structs.
_FILE_SCHEMA, _FILE_ROW_GROUPS, _ELEMENT_CHILDREN = 2, 4, 5
_PAGE_UNPACKED, _PAGE_PACKED, _PAGE_DATA, _PAGE_DICTIONARY, _PAGE_DATA_V2 = 2, 3, 5, 7, 8
_N_VALUES = 1  # in each of those three
_HEADER_BYTES = 1 << 14  # ample for a page's header with its statistics


class Page(NamedTuple):
    packed_bytes: int
    unpacked_bytes: int
    n_values: int
    is_dictionary: bool


def count_column_chunks(footer: bytes) -> int:
    """The leaves times the row groups. The start of the footer is enough."""
    reader, n_leaves = _Reader(footer), 0
    for field, kind in reader.fields():
        if field == _FILE_ROW_GROUPS:
            return n_leaves * reader.list_header()[0]
        value = reader.value(kind)
        if field == _FILE_SCHEMA:
            n_leaves = sum(not element.get(_ELEMENT_CHILDREN) for element in value)
    return 0


def pages(stored: pa.NativeFile, leaf: Any) -> Iterator[Page]:
    """Those of one column chunk, up to a header that cannot be read. pyarrow will judge that."""
    start = min(leaf.dictionary_page_offset or leaf.data_page_offset, leaf.data_page_offset)
    stop = start + leaf.total_compressed_size
    while start < stop:
        reader = _Reader(stored.read_at(_HEADER_BYTES, start))
        try:
            header = reader.value(_STRUCT)
            own = header.get(_PAGE_DATA) or header.get(_PAGE_DATA_V2) or header[_PAGE_DICTIONARY]
            sizes = header[_PAGE_PACKED], header[_PAGE_UNPACKED]
            page = Page(*sizes, own[_N_VALUES], _PAGE_DICTIONARY in header)
            start += reader.position + max(0, page.packed_bytes)
        except (ValueError, KeyError, TypeError):
            return
        yield page


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.position = 0

    def fields(self) -> Iterator[tuple[int, int]]:
        """Each field's number and type. The caller reads its value."""
        field = 0
        while header := self._byte():
            field = field + (header >> 4) if header >> 4 else self._signed()
            yield field, header & 15

    def list_header(self) -> tuple[int, int]:
        """The length, and the elements' type."""
        length, kind = divmod(self._byte(), 16)
        return self._unsigned() if length == 15 else length, kind

    def value(self, kind: int) -> Any:
        """An integer, a list or a struct. Other values are passed over."""
        if kind in (_I16, _I32, _I64):
            return self._signed()
        if kind == _STRUCT:
            return {field: self.value(own) for field, own in self.fields()}
        if kind in (_LIST, _SET):
            length, own = self.list_header()
            return [self._byte() if own <= _BYTE else self.value(own) for _ in range(length)]
        if kind not in (_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY):
            raise ValueError("its metadata is garbled")
        length = self._unsigned() if kind == _BINARY else {_BYTE: 1, _DOUBLE: 8}.get(kind, 0)
        self.position += length
        return None

    def _byte(self) -> int:
        if self.position >= len(self._data):
            raise ValueError("its metadata is cut short")
        self.position += 1
        return self._data[self.position - 1]

    def _unsigned(self) -> int:
        number = shift = 0
        while (byte := self._byte()) & 128:
            number, shift = number | (byte & 127) << shift, shift + 7
        return number | byte << shift

    def _signed(self) -> int:
        number = self._unsigned()
        return (number >> 1) ^ -(number & 1)
