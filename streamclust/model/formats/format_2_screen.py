"""The part of format 2 that holds what a tree knows of wild values."""

import numpy as np

from streamclust.model.container import Arrays
from streamclust.model.formats.format_1 import Header
from streamclust.tree.screening.bins import Bins
from streamclust.tree.screening.rule import Verdict
from streamclust.tree.screening.screen import Screen


def pack_screen(screen: Screen) -> tuple[Header, Arrays]:
    arrays: Arrays = {"log_units": screen.log_units, "lows": screen.lows, "highs": screen.highs}
    for column, (bins, kinds, ends) in sorted(screen.verdicts.items()):
        table = np.array([bins.lows, bins.highs, bins.counts, bins.weights])
        arrays |= {f"{column}.bins": table, f"{column}.kinds": kinds, f"{column}.ends": ends}
    header = {
        "has_one_unit": screen.has_one_unit,
        "rows": screen.n_rows,
        "weight": screen.weight,
        "further_codes": screen.n_further_codes,
        "columns": sorted(screen.verdicts),
    }
    return header, arrays


def unpack_screen(header: Header, stored: Arrays) -> Screen:
    arrays = {name: np.array(array) for name, array in stored.items()}
    return Screen(
        has_one_unit=header["has_one_unit"],
        log_units=arrays["log_units"],
        lows=arrays["lows"],
        highs=arrays["highs"],
        n_rows=header["rows"],
        weight=header["weight"],
        verdicts={
            at: Verdict(Bins(*arrays[f"{at}.bins"]), arrays[f"{at}.kinds"], arrays[f"{at}.ends"])
            for at in header["columns"]
        },
        n_further_codes=header["further_codes"],
    )
