"""Shorthands for the model's tests."""

import numpy as np
from typer.testing import CliRunner

from mild_cli.main import app
from mild_training.dataset import Dataset, Failure

TRAIN_UNTIL = 14_000


def mild(*arguments: object) -> str:
    """Runs a command in this process. An InputError reaches the caller."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def flat_dataset(rows: int, *failures: Failure) -> Dataset:
    return Dataset(["kpi"], ["a", "b"], np.zeros((rows, 1)), list(failures))
