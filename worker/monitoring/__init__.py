"""Prometheus metrics, health state and their HTTP server."""
