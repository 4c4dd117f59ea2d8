"""Passes over a source as dask tasks: one for each shard, whose results meet in a fixed tree.

`graph` builds and follows the tasks, `worker` runs them within `limits`, and `passes` cuts a source
and keeps its accounts. The other files are the passes, each made of the code of the local one.
"""
