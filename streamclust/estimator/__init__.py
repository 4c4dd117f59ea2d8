"""`Birch`, the scikit-learn estimator. Nothing else in the package imports scikit-learn."""
