"""Compiled building blocks that the tree, the methods and the readers share."""
