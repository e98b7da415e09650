"""What the commands that write one row a step have in common."""

from pathlib import Path
from typing import Any

from mild_runtime.errors import InputError
from mild_runtime.telemetry.tables import KpiTable


def refuse_overwriting(table: KpiTable, out: Path) -> None:
    if out.is_file() and out.samefile(table.path):
        raise InputError(f"--out {out} is the table itself; choose another name")


def time_columns(table: KpiTable) -> dict[str, Any]:
    """`t`, and the table's own timestamps if it has any."""
    columns: dict[str, Any] = {"t": table.values.index}
    if table.times is not None:
        name = str(table.times.name)
        columns["time" if name == "t" or name.startswith("column ") else name] = table.times.array
    return columns
