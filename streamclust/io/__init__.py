"""Reading tables as batches of rows, and writing labels.

A `Source` is a list of `Input`s, each of which yields Arrow batches or arrays. `choose_columns`
decides what to take from them, and `read_batches` lays that out row by row.
"""

from streamclust.io.batches import Batch, read_batches, reading_bytes
from streamclust.io.choose import choose_columns
from streamclust.io.frames import to_rows
from streamclust.io.inputs import Input
from streamclust.io.inspection import ColumnReport, Inspection, inspect_source
from streamclust.io.labels import LabelWriter, check_labels
from streamclust.io.layout import Layout
from streamclust.io.lookup import fetch_rows
from streamclust.io.outputs import atomic_output, check_output
from streamclust.io.source import Source, open_source

__all__ = [
    "Batch",
    "ColumnReport",
    "Input",
    "Inspection",
    "LabelWriter",
    "Layout",
    "Source",
    "atomic_output",
    "check_labels",
    "check_output",
    "choose_columns",
    "fetch_rows",
    "inspect_source",
    "open_source",
    "read_batches",
    "reading_bytes",
    "to_rows",
]
