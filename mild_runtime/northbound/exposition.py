"""Prometheus's text format. prometheus_client takes a second over the ports of 1,000 switches."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

Rows = Iterable[tuple[tuple[object, ...], float | None]]
"""Each series' label values and its value. One whose value is None is left out."""
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def family(name: str, meaning: str, labels: tuple[str, ...], rows: Rows) -> str:
    lines = [f"{name}{_labelled(labels, own)} {value:.12g}\n" for own, value in rows if value is not None]
    return _head(name, meaning) + "".join(lines)


def single(name: str, meaning: str, value: float) -> str:
    return family(name, meaning, (), [((), value)])


class PortFamily:
    """Two series a port. All but the values is kept from one scrape to the next."""

    def __init__(self, name: str, meaning: str) -> None:
        self._name, self._head = name, _head(name, meaning)
        self._ports: Sequence[tuple[int, int]] = ()
        self._lines: list[str] = []

    def text(self, ports: Sequence[tuple[int, int]], rates: NDArray[np.float64]) -> str:
        if ports is not self._ports:
            self._ports = ports
            self._lines = [
                f'{self._name}{{dpid="{dpid}",port="{port}",direction="{direction}"}} %d\n'
                for dpid, port in ports
                for direction in ("rx", "tx")
            ]
        values = rates.ravel()
        known = values < 2.0**63  # Not NaN, nor nonsense from a broken counter.
        template = "".join(compress(self._lines, known.tolist()))
        return self._head + template % tuple(values[known].round().astype(np.int64).tolist())


def _head(name: str, meaning: str) -> str:
    return f"# HELP {name} {meaning}\n# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}\n"


@lru_cache(maxsize=1 << 15)
def _labelled(labels: tuple[str, ...], values: tuple[object, ...]) -> str:
    pairs = (f'{label}="{str(own).translate(_ESCAPES)}"' for label, own in zip(labels, values, strict=True))
    return f"{{{','.join(pairs)}}}" if labels else ""
