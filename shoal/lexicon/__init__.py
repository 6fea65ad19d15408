"""Compiled WordNet, Lesk and hypernyms."""
