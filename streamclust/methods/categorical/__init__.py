"""The methods that cluster categories: k-modes and k-prototypes."""
