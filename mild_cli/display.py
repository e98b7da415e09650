"""Tables and lines for a terminal or a pipe. No text is read as markup, and none can steer the terminal."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Annotated, Any, NamedTuple, TypeVar

import typer
from rich.cells import cell_len

Shown = TypeVar("Shown")
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, as the API gives it.")]

_WORDS_OF_COLOUR = {
    "green": "ok compliant healthy up ready applied helped active",
    "yellow": "warning at_risk suggested paused held pending open slow applying rolling_back no_effect",
    "red": "failed violated invalid down congested lossy harmed",
}
_COLOURS = {word: colour for colour, words in _WORDS_OF_COLOUR.items() for word in words.split()}
_GAP = "  "
_NARROWEST_WRAP = 30


class Styled(NamedTuple):
    text: str
    colour: str | None = None
    bold: bool = False


Line = Sequence[object]
"""Its parts are printed one after another."""


def inert(text: object) -> str:
    """Control characters, line ends and direction overrides as their escapes."""
    text = str(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def state(word: str | None) -> Styled:
    return Styled((word or "-").replace("_", " "), _COLOURS.get(word or ""))


def number(value: float | None, unit: str = "") -> str:
    if value is None:
        return "-"
    digits = f"{value:.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"
    return f"{digits}{'' if unit in ('', '%') else ' '}{unit}"


def span(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{seconds:.0f}s"


def relative(time: str | None, now: datetime) -> str:
    if not time:
        return "-"
    seconds = (now - datetime.fromisoformat(time)).total_seconds()
    return f"{span(max(seconds, 0))} ago" if seconds > -1 else f"in {span(-seconds)}"


def local(time: str | None) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}" if time else "-"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> Iterator[Line]:
    """One line a row in a pipe. On a terminal the last column wraps."""
    cells = [[_styled(cell) for cell in row] for row in rows]
    if not cells:
        yield from [[empty]] if empty else ()
        return
    if headings:
        cells.insert(0, [Styled(heading.upper(), bold=True) for heading in headings])
    widths = [max(cell_len(cell.text) for cell in column) for column in zip(*cells, strict=True)][:-1]
    indent = sum(widths) + len(_GAP) * len(widths)
    room = shutil.get_terminal_size().columns - indent if sys.stdout.isatty() else 0
    for *first, last in cells:
        line: list[object] = []
        for cell, width in zip(first, widths, strict=True):
            line += [cell, " " * (width - cell_len(cell.text)) + _GAP]
        wraps = _NARROWEST_WRAP <= room < len(last.text)
        for piece in textwrap.wrap(last.text, room, break_on_hyphens=False) if wraps else [last.text]:
            yield [*line, last._replace(text=piece)]
            line = [" " * indent]


def facts(**values: object) -> Iterator[Line]:
    """Named values, without the empty ones. A list takes a line for each item."""
    return table(
        (),
        (
            (Styled("" if index else name.replace("_", " "), bold=True), item)
            for name, value in values.items()
            if value not in (None, "")
            for index, item in enumerate(value if isinstance(value, list) else [value])
        ),
    )


def rendered(lines: Iterable[Line]) -> str:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def text(part: object) -> str:
        words, colour, bold = _styled(part)
        return typer.style(words, colour, bold=bold or None) if coloured and (colour or bold) else words

    return "".join(f"{''.join(map(text, line)).rstrip()}\n" for line in lines)


def write(lines: Iterable[Line]) -> None:
    print(rendered(lines), end="", flush=True)


def show(value: Shown, as_json: bool, describe: Callable[[Shown], Iterable[Line] | str]) -> None:
    if as_json:
        print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))
    else:
        described = describe(value)
        write([[described]] if isinstance(described, str) else described)


def show_table(
    value: object, as_json: bool, headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = ""
) -> None:
    show(value, as_json, lambda _: table(headings, rows, empty))


def complain(message: Any) -> None:
    print(*map(inert, str(message).split("\n")), sep="\n", file=sys.stderr)


def _styled(cell: object) -> Styled:
    if isinstance(cell, Styled):
        return cell if cell.text.isprintable() else cell._replace(text=inert(cell.text))
    return Styled("-" if cell is None else inert(cell))
