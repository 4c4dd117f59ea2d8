"""k-modes (Huang, 1998): k-prototypes, where every column is read as categories."""

from dataclasses import replace

from streamclust.methods.categorical import kprototypes

METHOD = replace(kprototypes.METHOD, name="kmodes", columns="categories")
