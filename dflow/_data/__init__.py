"""Checks callers' arrays, and turns them into the one form that crosses to Java."""
