"""Publishes the events outbox."""
