"""Traffic matrices as background load."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Demand:
    """One matrix a step, from `first` on, and round again after the last."""

    pairs: list[tuple[str, str]]
    """Hosts, the sender first."""
    bits_per_second: NDArray[np.float64]
    """[matrices, pairs]"""
    first: int = 0

    def at(self, step: int) -> list[float]:
        return self.bits_per_second[(self.first + step) % len(self.bits_per_second)].tolist()
