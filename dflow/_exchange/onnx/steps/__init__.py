"""Graphs that compute one step, translated operator by operator."""
