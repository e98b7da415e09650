"""The drift paper's experiment, and the scoring of detectors."""
