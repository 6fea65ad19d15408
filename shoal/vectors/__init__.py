"""The feature space: text to vector."""
