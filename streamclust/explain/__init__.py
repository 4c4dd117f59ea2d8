"""What comes after the fit: scores, profiles, outliers and the report. `fit` imports none of it."""
