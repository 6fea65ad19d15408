"""Tokenisation, sentence splitting, stop words and stemming. Their output defines stored vectors."""
