"""Prints the figures of the shipped bundle's card, from the recordings that it was never trained on."""

from pathlib import Path

from mild_runtime.forecast.bundle import load_bundle
from mild_runtime.forecast.forecaster import Forecaster
from mild_training.dataset import load_dataset
from mild_training.scoring import range_coverage, score

CHECKOUT = Path(__file__).parents[1]


def main() -> None:
    forecaster = Forecaster(load_bundle(CHECKOUT / "models" / "edge_cloud"))
    data = load_dataset(
        sorted(CHECKOUT.glob("recordings/edge_cloud/held-out-*")), kpis=forecaster.manifest.kpis
    )
    replay, rows = forecaster.replay(data.values), range(len(data))
    figures = score(data, replay.alert, replay.gate.argmax(axis=1), rows)
    figures["range_coverage"] = range_coverage(data, replay.urgency, forecaster.urgency.levels, rows)
    for name, value in figures.items():
        print(f"{name:24}{value:6.1f}")


if __name__ == "__main__":
    main()
