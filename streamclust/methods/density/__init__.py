"""The parts that `dbscan`, `optics` and `hdbscan` share."""
