"""Reading tables as batches of rows, and writing labels.

Reading goes through these steps:

1. `opening/` turns paths, URLs or Python objects into a `Source`: a list of `Input`s.
2. Each input yields chunks, which are Arrow batches or arrays. `formats/` has those for files.
3. `choosing/` surveys the first rows, and returns the `Layout` of the columns to cluster.
4. `batches.py` takes those columns from each chunk (`extract.py`), and lays them out row by row
   (`gather.py`).

`labels.py` writes labels through `encoders.py`, and `outputs.py` puts any output in place.
"""
