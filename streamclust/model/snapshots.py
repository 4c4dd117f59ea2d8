"""Hold the files that a model has counted of a lakehouse table to one version of that table.

A table writes a file's other rows anew to change one, so files of two versions can share rows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from streamclust.errors import InputError
from streamclust.io.files import Snapshot, is_file
from streamclust.io.formats.readers import format_by_name
from streamclust.io.source import Source
from streamclust.model.records import Record


def snapshots_of(source: Source) -> tuple[Snapshot, ...]:
    found = (item.file.table for item in filter(is_file, source.inputs))
    return tuple(dict.fromkeys(filter(None, found)))


def adopted(records: Iterable[Record], snapshots: Sequence[Snapshot]) -> tuple[Record, ...]:
    """Files that were counted in a table's folder become that table's: those that were read as
    plain Parquet, and those of a table that it has replaced."""

    def adopt(record: Record) -> Record:
        for table in snapshots:
            member = table.member(record.name)
            is_plain = record.table is None and format_by_name(member) in (None, "parquet")
            if member != record.name and (is_plain or member == record.member):
                return replace(record, table=table.id, member=member)
        return record

    return tuple(map(adopt, records))


def holding_all(records: Sequence[Record], snapshots: Sequence[Snapshot]) -> tuple[Snapshot, ...]:
    """For each table, the first of its snapshots in which all its counted files are live."""
    found = []
    for table in {snapshot.id: snapshot for snapshot in snapshots}.values():
        versions = [snapshot for snapshot in snapshots if snapshot.id == table.id]
        own = (r for r in adopted(records, versions) if r.rows and r.table == table.id)
        counted = {Snapshot.key(record.member or "", record.deletes) for record in own}
        fitting = [version for version in versions if counted <= version.live_files]
        if not fitting:
            raise lost_rows(f"The table {table.name}")
        found.append(fitting[0])
    return tuple(found)


def lost_rows(subject: str) -> InputError:
    return InputError(
        f"{subject} has had rows deleted, updated or compacted since they were counted, and rows "
        "cannot be taken out of a model. Build a new model from the table as it is now."
    )
