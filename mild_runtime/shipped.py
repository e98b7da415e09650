"""Finds the policies, models and topologies that ship with the product."""

from pathlib import Path
from typing import Literal

from mild_runtime.errors import InputError

Kind = Literal["models", "policies", "topology"]
_PACKAGE = Path(__file__).parent


def shipped_folder(kind: Kind) -> Path:
    """Inside the package in a wheel, beside it in a checkout."""
    return _PACKAGE / kind if (_PACKAGE / kind).is_dir() else _PACKAGE.parent / kind


def locate(name: str | Path, kind: Kind, beside: Path = Path()) -> Path:
    """The user's own file, or else the shipped one: `edge_cloud` or `topology/edge_cloud.yaml`."""
    path = Path(name).expanduser()
    shipped = shipped_folder(kind) / str(path).removeprefix(f"{kind}/")
    for candidate in (beside / path, shipped, Path(f"{shipped}.yaml")):
        if candidate.exists():
            return candidate
    raise InputError(f"{beside / path} does not exist, and nothing of that name ships in {kind}/")
