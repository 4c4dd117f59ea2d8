"""The types that every layer shares: a summary, a space, a clustering and a pass over rows."""
