"""The replica of the stored model, and the transactions that change the store."""
