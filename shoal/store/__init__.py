"""The store interface, its Redis and SQLite backends, and the stored record types."""
