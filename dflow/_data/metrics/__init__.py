"""Figures that compare predictions with what really happened."""
