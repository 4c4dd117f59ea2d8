"""The verbs. Each takes states, sources and options, and returns a new state or a result."""
