"""Under a tight `--memory`, compile in a short-lived process before any data is read.

The compiler's memory is never given back, so it would come on top of all that the run then holds.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streamclust.options import Options
from streamclust.options.engine import CATEGORY_METHODS, TIGHT_MEMORY

_LEAST_MEMORY = 250 * 10**6  # less will be refused anyway
_SHAPING = ("method", "metric", "p", "linkage", "covariance", "remove_outliers")


def compile_ahead(keywords: Mapping[str, Any]) -> None:
    options = Options(**keywords)
    if not _LEAST_MEMORY <= options.memory < TIGHT_MEMORY:
        return
    from streamclust.feedback import listener
    from streamclust.kernels.cache import marker_for

    wishes = json.dumps({**options.values_of(_SHAPING), "refine": min(options.refine, 2)})
    with contextlib.suppress(OSError):  # without a cache there is nothing to gain
        if not (marker := marker_for(wishes)).exists():
            listener().compiling()
            for dtype in ("float64", "float32"):
                command = [sys.executable, "-m", __name__, wishes, dtype]
                subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
            marker.touch()


def _rehearse(wishes: str, dtype: str) -> None:
    """A small job that takes every path of a large one."""
    import numpy as np
    import pyarrow as pa

    import streamclust
    from streamclust.io.buffers import to_arrow
    from streamclust.methods import METHODS

    options = json.loads(wishes)
    rng = np.random.default_rng(0)
    rows = (np.sort(rng.integers(1, 9, 60_000)) * 8 + rng.normal(size=(2, 60_000))).astype(dtype)
    rows[0, -1] = np.nan
    table = pa.table({"a": to_arrow(rows[0]), "b": to_arrow(rows[1])})
    if options["method"] in CATEGORY_METHODS:
        table = table.append_column("c", to_arrow(rng.integers(40, size=60_000)))
        table = table.append_column("d", to_arrow(rng.integers(40, size=60_000)))
        options["categorical"] = "c,d"
    options |= {"eps": 0.3} if options["method"] == "dbscan" else {}
    options |= {} if METHODS[options["method"]].finds_k else {"n_clusters": 8}
    with tempfile.TemporaryDirectory() as folder:
        labels = Path(folder, "labels.arrow")
        streamclust.fit(table, max_entries=300, labels=labels, **options).ingest(table)


if __name__ == "__main__":
    _rehearse(*sys.argv[1:])
