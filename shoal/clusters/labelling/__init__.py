"""Phrase mining and label selection."""
