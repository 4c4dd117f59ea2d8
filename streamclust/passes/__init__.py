"""The jobs over rows, each a `core.passes.Pass`, and the executors that run them."""
