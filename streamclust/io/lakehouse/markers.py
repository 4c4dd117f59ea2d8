"""The signs of a table. They are checked first, so that other sources load no more of lakehouse."""

import os
from pathlib import Path
from typing import Any

from streamclust.io.opening.objects import is_instance

DELTA, ICEBERG, HUDI = "Delta Lake", "Iceberg", "Hudi"
# The folder of each format's metadata. They are tried in this order, since a table may be given
# the metadata of a later format as a mere copy.
MARKERS = {".hoodie": HUDI, "_delta_log": DELTA, "metadata": ICEBERG}


def format_of_object(data: Any) -> str | None:
    if is_instance(data, "deltalake", "DeltaTable"):
        return DELTA
    return ICEBERG if is_instance(data, "pyiceberg.table", "Table") else None


def has_marker_above(local_file: str) -> bool:
    folders = Path(os.path.realpath(local_file)).parents
    return any(os.access(folder / marker, os.F_OK) for folder in folders for marker in MARKERS)
