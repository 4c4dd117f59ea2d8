"""The dask executor. `executor.py` cuts a source into shards, `graph.py` makes tasks of them, and
`worker.py` is what a task does."""
