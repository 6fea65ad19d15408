"""Assigns a batch of documents to clusters, or spawns new clusters."""
