"""The model of one generation, and the changes that are applied to it."""
