"""Read-only queries: search, explanations, evaluation, the hierarchy and counts."""
