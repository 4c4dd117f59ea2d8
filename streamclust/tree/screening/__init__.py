"""Keep wild values out of the tree and its scale, in the scan that builds it."""
