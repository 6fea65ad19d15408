"""Bisecting k-means, CFOWP, and the coarsening and refinement steps that they share."""
