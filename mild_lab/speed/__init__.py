"""Measurements of the controller itself: reroutes under traffic, and the cost of polling."""
