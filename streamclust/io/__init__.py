"""Reading tables as batches of rows, and writing labels.

Reading goes through these steps:

1. `opening/` turns paths, URLs or Python objects into a `Source`: a list of `Input`s.
2. Each input yields chunks, which are Arrow batches or arrays. `formats/` has those for files.
3. `choosing/` surveys the first rows, and returns the `Layout` of the columns to cluster.
4. `batches.py` takes those columns from each chunk (`extract.py`), and lays them out row by row
   (`gather.py`).

`labels.py` writes labels through `encoders.py`, and `outputs.py` puts any output in place.
"""

from streamclust.io.batches import Batch, read_batches, reading_bytes
from streamclust.io.choosing.inspection import ColumnReport, Inspection, inspect_source
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.frames import to_rows
from streamclust.io.inputs import Input
from streamclust.io.labels import LabelWriter, check_labels
from streamclust.io.layout import Layout
from streamclust.io.lookup import fetch_rows
from streamclust.io.opening.sources import open_source
from streamclust.io.outputs import atomic_output, check_output
from streamclust.io.source import Source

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
