"""The command line's verbs, for Python. The flag `--max-entries` is `max_entries` here."""

from streamclust.api.model import Model
from streamclust.api.verbs import fit, ingest, inspect, load, merge

__all__ = ["Model", "fit", "ingest", "inspect", "load", "merge"]
