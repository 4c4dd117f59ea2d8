"""What a job may use: the limits on memory and cores, and dask's schedulers."""
