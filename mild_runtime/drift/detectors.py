"""Makes a detector from its name."""

from collections.abc import Sequence
from typing import Any

from mild_runtime.drift.choice import DetectorName
from mild_runtime.drift.detector import WARM_UP_STEPS, Detector
from mild_runtime.drift.envelope import Envelope
from mild_runtime.intents.objective import Objective


def make_detector(
    name: DetectorName,
    objectives: Sequence[Objective | None],
    step_s: float | None,
    stored_steps: int = WARM_UP_STEPS,
    **settings: Any,
) -> Detector:
    """The paper's detectors learn once, from `stored_steps` values; the envelope never stops."""
    if name is DetectorName.ENVELOPE:
        return Envelope(objectives, step_s, **settings)
    from mild_runtime.drift.paper import PaperDetector  # scikit-learn takes a second to import.

    return PaperDetector(name, objectives, stored_steps, **settings)
