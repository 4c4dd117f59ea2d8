"""How `--remove-outliers` tells the sparse parts of clusters from a background."""
