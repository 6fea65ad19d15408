"""Groups a set of documents at the granularity of its own structure."""
