import numpy as np
import pytest

from tests.support import blobs, write


@pytest.fixture
def days(tmp_path):
    """Three files of the same four groups, in a folder of their own."""
    folder = tmp_path / "landing"
    folder.mkdir()
    parts = np.split(blobs(90_000)[0], 3)
    return [write(folder / f"day{day}.parquet", rows, 4000) for day, rows in enumerate(parts)]
