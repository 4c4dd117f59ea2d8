"""Scores of a clustering, and the choice of k."""
