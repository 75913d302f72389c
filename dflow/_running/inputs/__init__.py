"""Checks callers' inputs against a graph, and gives them the form that crosses to Java."""
