"""Builds the general model from generated, simulated and recorded runs."""
