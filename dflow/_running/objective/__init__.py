"""Losses, and the targets that they compare outputs with."""
