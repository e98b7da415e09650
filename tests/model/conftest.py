"""One small generated data set and one model trained on it, shared by the model's tests."""

from pathlib import Path

import pandas as pd
import pytest
from model.support import TRAIN_UNTIL, mild

from mild_runtime.forecast.bundle import Bundle, load_bundle
from mild_training.generator import Benchmark


@pytest.fixture(scope="session")
def dataset(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("benchmark")
    Benchmark(steps=20_000, intents=3, build_up=30, seed=1).save(folder)
    return folder


@pytest.fixture(scope="session")
def model(dataset: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("model")
    mild(
        "train",
        dataset,
        "--out",
        folder,
        "--until",
        TRAIN_UNTIL,
        "--horizon",
        "40,20,10",
        "--fp-budget",
        3,
        "--step",
        "5s",
    )
    return folder


@pytest.fixture(scope="session")
def bundle(model: Path) -> Bundle:
    return load_bundle(model)


@pytest.fixture(scope="session")
def table(dataset: Path) -> pd.DataFrame:
    return pd.read_csv(dataset / "dataset.csv")
