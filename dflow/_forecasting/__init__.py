"""Forecasts as tables."""
