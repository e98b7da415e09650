"""Faults drawn at random, and the checks of the promises after each."""
