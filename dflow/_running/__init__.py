"""Scopes, and the networks that run in them."""
