"""The batch job that builds and publishes a generation."""
