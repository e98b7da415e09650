"""An exporter's reply, in Prometheus's text format or in OpenMetrics."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple, TypeVar

from prometheus_client.parser import parse_labels

from mild_runtime.telemetry.fetch import Reply, give_way
from mild_runtime.telemetry.reading import NoData

MAX_LINES, MAX_LINE_LENGTH, MAX_WANTED_BYTES = 50_000, 16_000, 5_000_000
Labels = tuple[tuple[str, str], ...]
Item = TypeVar("Item")

_SUFFIX = re.compile(r"(_(total|bucket|sum|count|gsum|gcount|created|info))+$")
_NAME = re.compile(rb"[ \t]*+(?:#[ \t]++TYPE[ \t]++)?([\w:]*)")
_SAMPLE = re.compile(
    r'([\w:]++)\s*+(?:\{((?:[^"}]++|"(?:[^"\\]++|\\.)*+")*+)\})?\s*+(\S++)(?:\s++([^\s#]++))?(?:\s++#.*)?'
)
_SUFFIXES_OF_TYPE = {
    "counter": ("", "_total"),
    "histogram": ("_bucket", "_sum", "_count"),
    "summary": ("", "_sum", "_count"),
}
_END = "# EOF"
_BETWEEN_PAUSES = 100


def giving_way(items: Iterable[Item]) -> Iterator[Item]:
    for count, item in enumerate(items, 1):
        yield item
        if not count % _BETWEEN_PAUSES:
            give_way()


class Sample(NamedTuple):
    value: float
    timestamp: float | None


class Page:
    """One reply's samples by name."""

    def __init__(self) -> None:
        self.samples: dict[str, dict[Labels, Sample]] = defaultdict(dict)
        self.types: dict[str, str] = {}
        """Of the samples that count up."""
        self._indexes: dict[tuple[str, ...], dict[tuple[str, ...], dict[Labels, Sample]]] = {}

    def has(self, name: str) -> bool:
        return name in self.samples

    def select(self, name: str, wanted: Mapping[str, str]) -> dict[Labels, Sample]:
        if name not in self.samples:
            raise NoData(f"the exporter has no metric {name}")
        if (index := self._indexes.get((name, *wanted))) is None:
            index = self._indexes[name, *wanted] = defaultdict(dict)
            for labels, sample in self.samples[name].items():
                own = dict(labels)
                index[tuple([own.get(key, "") for key in wanted])][labels] = sample
        return index[tuple(wanted.values())]


class PageReader:
    """Reads only the wanted families, and each series' labels only when it first appears.

    prometheus_client's parsers of whole pages take several times as long, and cannot pause.
    """

    def __init__(self, metrics: Iterable[str]) -> None:
        self._stems = {_SUFFIX.sub("", name) for name in metrics}
        self._labels: dict[str, Labels] = {}

    def wanted_lines(self, pieces: Iterator[bytes]) -> bytes:
        kept: list[bytes] = []
        is_wanted: dict[bytes, bool] = {}
        size, unended, first = 0, b"", next(pieces, b"").removeprefix(codecs.BOM_UTF8)
        for piece in chain([first], pieces, [b"\n"]):
            *lines, unended = (unended + piece).split(b"\n")
            unended = unended[: MAX_LINE_LENGTH + 1]
            is_wanted.clear()
            for line in filter(None, lines):
                if name := _NAME.match(line)[1]:  # type: ignore[index]
                    if (wanted := is_wanted.get(name)) is None:
                        wanted = is_wanted[name] = _SUFFIX.sub("", name[:500].decode()) in self._stems
                else:
                    wanted = line.rstrip() == _END.encode()
                if wanted:
                    if len(line) > MAX_LINE_LENGTH:
                        raise NoData(f"a line is longer than the limit of {MAX_LINE_LENGTH:,} characters")
                    kept.append(line)
                    size += len(line)
            if len(kept) > MAX_LINES or size > MAX_WANTED_BYTES:
                limits = f"{MAX_LINES:,} lines or {MAX_WANTED_BYTES // 10**6} MB"
                raise NoData(f"the wanted metrics have more than the limit of {limits}")
        return b"\n".join(kept)

    def parse(self, reply: Reply) -> Page:
        lines = [line.strip() for line in reply.text.split("\n")]
        is_open_metrics = lines[-1] == _END
        if "openmetrics" in reply.content_type and not is_open_metrics:
            raise NoData(f"the reply is cut short: it lacks {_END}")
        page, known, self._labels = Page(), self._labels, {}
        for line in giving_way(lines):
            if line.startswith("#") or not line:
                if len(words := line.split()) == 4:
                    page.types |= {words[2] + end: words[3] for end in _SUFFIXES_OF_TYPE.get(words[3], ())}
                continue
            try:
                if not (found := _SAMPLE.fullmatch(line)):
                    raise ValueError
                name, text, value, stamp = found.groups("")
                labels = self._labels[text] = known.get(text) or _labels(text)
                # OpenMetrics counts seconds, and the older format milliseconds.
                seconds = float(stamp) / (1 if is_open_metrics else 1000) if stamp else None
                page.samples[name][labels] = Sample(float(value), seconds)
            except (ValueError, IndexError):
                # The rest of the line is not quoted: a server may echo the request's credentials.
                metric = re.split(r"[^\w:]", line, maxsplit=1)[0][:80]
                raise NoData(f"a line of {metric} in the exporter's reply cannot be read") from None
        return page


def _labels(text: str) -> Labels:
    if len(text) > 500:
        give_way()
    return tuple(sorted(parse_labels(text).items()))
