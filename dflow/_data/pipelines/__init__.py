"""Lazy functions from tables and examples to batches."""
