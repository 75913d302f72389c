"""Layers and vocabularies that are fitted to training data, and travel in the blueprint."""
