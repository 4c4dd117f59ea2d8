"""Hold the files that a model has counted of a lakehouse table to one version of that table.

A table writes a file's other rows anew to change one, so files of two versions can share rows.
"""

from collections.abc import Sequence
from dataclasses import replace

from streamclust.errors import InputError
from streamclust.io.files import Snapshot, is_file
from streamclust.io.formats.readers import format_by_name
from streamclust.io.source import Source
from streamclust.model.records import Record


def snapshots_of(source: Source) -> tuple[Snapshot, ...]:
    found = (item.file.table for item in filter(is_file, source.inputs))
    return tuple(dict.fromkeys(filter(None, found)))


def reconciled(
    records: Sequence[Record], snapshots: Sequence[Snapshot]
) -> tuple[tuple[Record, ...], tuple[Snapshot, ...]]:
    """For each table, the first of its snapshots in which all its counted files are live, and the
    records as those have adopted them."""
    found = []
    for table in {snapshot.id: snapshot for snapshot in snapshots}.values():
        versions = [snapshot for snapshot in snapshots if snapshot.id == table.id]
        own = (_adopted(record, versions) for record in records if record.rows)
        counted = {Snapshot.key(r.member or "", r.deletes) for r in own if r.table == table.id}
        fitting = [version for version in versions if counted <= version.live_files]
        if not fitting:
            raise lost_rows(f"The table {table.name}")
        found.append(fitting[0])
    return tuple(_adopted(record, found) for record in records), tuple(found)


def _adopted(record: Record, snapshots: Sequence[Snapshot]) -> Record:
    """Files that were counted in a table's folder become that table's: those that were read as
    plain Parquet, and those of a table that it has replaced."""
    for table in snapshots:
        member = table.member(record.name)
        is_plain = record.table is None and format_by_name(member) in (None, "parquet")
        if member != record.name and (is_plain or member == record.member):
            return replace(record, table=table.id, member=member)
    return record


def lost_rows(subject: str) -> InputError:
    return InputError(
        f"{subject} has had rows deleted, updated or compacted since they were counted, and rows "
        "cannot be taken out of a model. Build a new model from the table as it is now."
    )
