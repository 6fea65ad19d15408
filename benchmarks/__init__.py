"""Quality and speed benchmarks that run on any directory of labelled corpora."""
