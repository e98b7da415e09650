"""How faults reach a running program: a small file of named numbers, one file for each host."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Knobs:
    path: Path

    def read(self) -> dict[str, float]:
        return json.loads(self.path.read_bytes())

    def get(self, name: str) -> float:
        return self.read().get(name, 0)

    def reset(self) -> None:
        self._write({})

    def turn(self, name: str, value: float) -> None:
        self._write(self.read() | {name: value})

    def _write(self, values: dict[str, float]) -> None:
        draft = self.path.with_suffix(".draft")
        draft.write_text(json.dumps(values))
        draft.replace(self.path)
