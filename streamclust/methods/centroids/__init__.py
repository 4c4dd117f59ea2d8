"""k-means, with its starts and its local search."""
