"""The steps that every job is made of: planning, scanning, and clustering the summary."""
