"""Drift detection, which needs no labels."""
