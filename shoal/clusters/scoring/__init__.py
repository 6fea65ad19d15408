"""Similarity kernels: vector sums, their inverted index, top-k search, linkage and 2-means."""
