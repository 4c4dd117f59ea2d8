"""Format 1, which releases 0.1.0 and 0.2.0 wrote, as format 2."""

import re
from typing import Any

from streamclust.io.opening.partitions import partition_keys
from streamclust.messages.redaction import redact
from streamclust.model.formats.format_1_hashes import is_sampled_whole
from streamclust.model.records import partition_text

Header = dict[str, Any]


def upgraded(header: Header) -> Header:
    layout = header["layout"]
    used = {*layout["columns"], layout["weight"]}
    learned = {
        part: header[part] and {**header[part], "ledger": _ledger(header[part]["ledger"], used)}
        for part in ("learned", "partial")
    }
    # The secrets of a chain of URLs were stored.
    messages = {kind: list(map(redact, header[kind])) for kind in ("notes", "warnings")}
    layout = layout | {kind: list(map(redact, layout[kind])) for kind in ("notes", "warnings")}
    return {**header, **learned, **messages, "layout": layout, "copies": {}}


def _ledger(records: list[Header], used: set[str]) -> list[Header]:
    """Only an ingest hashed a file whole, or added a stream to other inputs."""
    return [
        {
            **record,
            "name": redact(record["name"]),
            "partitions": _partitions(record["name"], used),
            "ingested": bool(record["digest"]) or (place > 0 and record["size"] is None),
            "digest": record["sample"]
            if is_sampled_whole(record["size"] or 0)
            else record["digest"],
        }
        for place, record in enumerate(records)
    ]


def _partitions(name: str, used: set[str]) -> dict[str, str]:
    keys = partition_keys(re.split(r"[/\\]", name)[:-1])
    return {key: partition_text(text) for key, text in keys.items() if key in used}
