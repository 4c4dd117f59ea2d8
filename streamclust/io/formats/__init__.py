"""One reader for each file format. `readers.py` names them in a table."""
