"""The shipped bundle, its recordings and its card agree."""

import re
import subprocess
import sys
from pathlib import Path

from mild_runtime.forecast.bundle import load_bundle
from mild_training.dataset import load_dataset

CHECKOUT = Path(__file__).parents[2]
BUNDLE = CHECKOUT / "models" / "edge_cloud"


def test_it_was_trained_on_the_training_recordings_alone():
    data = load_dataset(sorted(CHECKOUT.glob("recordings/edge_cloud/train-*")))
    provenance = load_bundle(BUNDLE).manifest.provenance
    assert sum(provenance["failures"].values()) == len(data.failures)
    assert provenance["rows"] == data.usable.sum()


def test_the_card_gives_the_figures_that_the_held_out_recordings_give():
    printed = subprocess.check_output([sys.executable, CHECKOUT / "scripts" / "score_bundle.py"], text=True)
    on_the_card = re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", (BUNDLE / "README.md").read_text(), re.M)
    assert on_the_card == [tuple(line.split()) for line in printed.splitlines()]
