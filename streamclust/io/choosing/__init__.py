"""Which columns of a source are clustered: `numeric.py` and `categorical.py` decide."""
