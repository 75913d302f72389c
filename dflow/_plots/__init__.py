"""Plots of forecasts, training histories, states and confusion matrices."""
