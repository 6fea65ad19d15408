"""The Redis and SQLite implementations of the store interface."""
