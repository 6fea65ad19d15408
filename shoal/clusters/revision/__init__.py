"""Builds a model from groups of documents, and revises a live one when its stream outgrows it."""
