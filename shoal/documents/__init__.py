"""The record types, and readers for files and messages."""
