"""Optimizers, their schedules, and the updates that they make in a scope."""
