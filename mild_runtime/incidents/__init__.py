"""One incident for each cause."""
