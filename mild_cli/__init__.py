"""The `mild` command."""
