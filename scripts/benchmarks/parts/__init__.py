"""Each module is one part of the benchmark, and lists its rows in `ROWS`."""
