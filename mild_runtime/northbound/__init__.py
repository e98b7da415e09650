"""REST and metrics."""
