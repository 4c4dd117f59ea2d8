"""Format 1, which releases 0.1.0 and 0.2.0 wrote. Nothing here may change.

Each tuple names the stored fields of one part of the file. docs/model-format.md explains them.
"""

import re
from typing import Any

from streamclust.io.opening.partitions import partition_keys
from streamclust.messages.redaction import redact
from streamclust.model.formats.format_1_hashes import is_sampled_whole
from streamclust.model.records import partition_text

Header = dict[str, Any]


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# In the header.
OPTIONS = _names(
    """n_clusters method init local_search n_init sample_size max_neighbors linkage
    distance_threshold covariance eps min_samples min_cluster_size remove_outliers outlier_factor
    random_state columns exclude weight missing scale column_weights metric p categorical
    category_weight max_categories max_entries threshold criterion branching_factor half_life refine
    delimiter decimal quote bad_numbers header skip_rows filler_rows encoding"""
)
LAYOUT = _names("columns lengths weight array_width notes warnings n_categorical")
SETTINGS = _names(
    "width max_entries min_entries branching_factor threshold criterion scaling stretch half_life"
)
CATEGORIES = _names("numbers columns kinds most_values room known")
COUNTS = _names("rows_read rows_skipped missing")
RECORD = _names("name rows size stamp sample digest")
CHOICE = _names("picked rule scores weight")
SCORES = _names(
    """k sse silhouette calinski_harabasz davies_bouldin rmsstd r_squared bcv bcv_wcv smallest_share
    estimated bic"""
)
# Arrays.
ENTRIES = _names("weights means squared_deviations exemplars row_numbers")
SPREAD = _names("weights means squared_deviations lows highs")
PENDING = _names("rows weights numbers")
# Under `clusters`: each is an array, or else a value in the header.
CLUSTERING = _names(
    """entry_labels centers weights cost cost_power cost_is_estimate medoid_rows anchors
    anchor_labels anchor_reaches linkage reachability ordering whiteners log_peaks covariance
    variance_floors bic warnings"""
)
OUTLIER_REMOVAL = _names("entry_points squared_entry_reaches")  # only with remove_outliers
IDS = _names("ids next_id squared_reaches scale")

# The notes that a later run replaces, which this format knew by how they began.
_KINDS = {
    r"Taking a dense group for a cluster": "cluster-size",
    r"Skipped [0-9,]+ of [0-9,]+ rows for missing|Filled missing values with": "missing-values",
}
# Each way in which a warning quoted a cell or a row, and what takes its place.
_QUOTE = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_QUOTED_CELLS = {
    rf"(?<=was skipped, since )values like {_QUOTE}(?= are not numbers)": "some values",
    rf"(?<=^Values that are not numbers), such as {_QUOTE} in(?= column)": ", in",
    rf"(?<=: ){_QUOTE}(?= is not a number\. Words)": "a word",
    rf"(?<=which holds totals): {_QUOTE}": "",
}


def upgraded(header: Header) -> Header:
    """The header as format 2 has it. The arrays are the same in both."""
    layout = header["layout"]
    learned = {
        part: header[part]
        and header[part]
        | {
            "ledger": _ledger(header[part]["ledger"]),
            "conventions": [],
            "screen": None,
            "kept": {},
            "overflow": {"waiting": [], "missed": []},
        }
        for part in ("learned", "partial")
    }
    said = ("notes", "warnings")
    messages = {key: [_message(_safe(text)) for text in header[key]] for key in said}
    layout = layout | {key: list(map(_safe, layout[key])) for key in said}
    return {
        **header,
        **learned,
        "layout": layout,
        "messages": messages,
        "copies": {},
        "tables": {},
        "codes": [],
    }


def _safe(text: str) -> str:
    """This format could hold a URL's password, or cells of columns that were not clustered."""
    for quoted, instead in _QUOTED_CELLS.items():
        text = re.sub(quoted, instead, text)
    return redact(text)


def _message(text: str) -> Header:
    kind = next((kind for start, kind in _KINDS.items() if re.match(start, text)), "")
    return {"kind": kind, "parts": [text]}


def _ledger(records: list[Header]) -> list[Header]:
    """Only an ingest hashed a file whole, or added a stream to other inputs."""
    return [
        {
            **record,
            **dict.fromkeys(["head", "content", "length", "table", "member", "deletes"]),
            "name": redact(record["name"]),
            "partitions": _partitions(record["name"]),
            "ingested": bool(record["digest"]) or (index > 0 and record["size"] is None),
            "digest": record["sample" if is_sampled_whole(record["size"] or 0) else "digest"],
        }
        for index, record in enumerate(records)
    ]


def _partitions(name: str) -> dict[str, str]:
    keys = partition_keys(re.split(r"[/\\]", name)[:-1])
    return {key: partition_text(text) for key, text in keys.items()}
