"""k-modes (Huang, 1998): k-prototypes, where every column is read as categories."""

from streamclust.methods.kprototypes import bytes_needed, cluster, resume

__all__ = ["bytes_needed", "cluster", "resume"]
