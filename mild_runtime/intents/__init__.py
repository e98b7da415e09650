"""Configuration, objectives and compliance."""
