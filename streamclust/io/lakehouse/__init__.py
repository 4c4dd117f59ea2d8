"""Delta Lake and Iceberg tables, whose folders keep deleted rows beside the live ones.

`markers.py` tells whether there may be a table, and `detection.py` finds the one that a file lies
in. `delta.py` and `iceberg.py` ask the format's own library for the live files, and `reader.py`
reads each as the table means it. `tables.py` puts these together.
"""
