"""Batch processing and all other store operations: sync the model, plan a change, commit it."""
