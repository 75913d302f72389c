"""Callers' data, with no network in sight: reading batches, pipelines and metrics."""
