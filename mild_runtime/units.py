"""Durations and rates as people write them."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from mild_runtime.errors import InputError

_QUANTITY = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(\S+)\s*")
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
# A capital B before "ps" or "/s" means bytes, so those spellings are not taken for bits.
_RATE_UNIT = re.compile(r"([kKmMgG]?)(?:(?i:bits?(?:/s(?:ec)?)?)|bps|b/s)")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


def parse_duration(text: object) -> float:
    """Seconds, from `500ms`, `5s` or `2min`."""
    found = _QUANTITY.fullmatch(str(text))
    if not found or found[2].lower() not in _SECONDS:
        raise InputError(f"{text!r} is not a duration; write it with a unit, such as 500ms, 5s or 2min")
    return float(found[1]) * _SECONDS[found[2].lower()]


def parse_rate(text: object) -> float:
    """Bits a second, from `800kbit/s` or `2Mbit/s`."""
    found = _QUANTITY.fullmatch(str(text))
    unit = found and _RATE_UNIT.fullmatch(found[2])
    if not found or not unit or float(found[1]) == 0:
        raise InputError(f"{text!r} is not a rate; write bits a second above 0, such as 800kbit/s or 2Mbit/s")
    return float(found[1]) * _PREFIXES[unit[1].lower()]


def format_rate(bits_per_second: float) -> str:
    for prefix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if bits_per_second >= size:
            return f"{bits_per_second / size:.3g} {prefix}bit/s"
    return f"{bits_per_second:.0f} bit/s"


Duration = Annotated[float, BeforeValidator(parse_duration)]
Rate = Annotated[float, BeforeValidator(parse_rate)]
