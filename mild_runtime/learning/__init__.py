"""Learning on site: history, labels, verdicts, the scorecard and retraining."""
