"""KPIs straight from an exporter: gauges, counter rates, histogram quantiles and ratios."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import chain

from prometheus_client import parser as text_format
from prometheus_client.openmetrics import parser as open_metrics
from prometheus_client.samples import Sample

from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.fetch import Fetcher, Reply, give_way
from mild_runtime.telemetry.reading import NEEDS_SECOND_SCRAPE, NO_OBSERVATIONS, NO_RATIO, NoData, Reading

MAX_LINES, MAX_LINE_LENGTH = 50_000, 16_000
_BLOCK = 16_000
_DEFAULT_MAX_AGE_S = 180.0
_SUFFIXES = "total|bucket|sum|count|gsum|gcount|created|info"
_SUFFIX = re.compile(rf"_({_SUFFIXES})$")
_Labels = tuple[tuple[str, str], ...]


def _wanted_lines(text: str, wanted: re.Pattern[str]) -> Iterator[str]:
    """Parsing is slow and exporters are long, so only the lines of wanted families are parsed."""
    start = count = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        for line in wanted.findall(text, start, end):
            count += 1
            if count > MAX_LINES:
                raise NoData(f"the wanted metrics have more than the limit of {MAX_LINES:,} lines")
            if len(line) > MAX_LINE_LENGTH:
                raise NoData(f"a line is longer than the limit of {MAX_LINE_LENGTH:,} characters")
            yield line
        start = end
        give_way()


class Exposition:
    """One reply's samples by name."""

    def __init__(self, reply: Reply, wanted: re.Pattern[str]) -> None:
        self.samples: dict[str, list[Sample]] = defaultdict(list)
        self.types: dict[str, str] = {}
        lines = _wanted_lines(reply.text, wanted)
        try:
            if "openmetrics" in reply.content_type or reply.text[-100:].rstrip().endswith("# EOF"):
                families = list(open_metrics.text_fd_to_metric_families(chain(lines, ["# EOF"])))
            else:
                families = list(text_format.text_fd_to_metric_families(lines))  # type: ignore[arg-type]
        except (ValueError, IndexError) as error:
            raise NoData(f"the exporter's reply cannot be read: {str(error)[:120]}") from None
        for family in families:
            for sample in family.samples:
                self.samples[sample.name].append(sample)
                self.types[sample.name] = family.type

    def has(self, name: str) -> bool:
        return name in self.samples

    def select(self, name: str, labels: Mapping[str, str]) -> dict[_Labels, Sample]:
        if name not in self.samples:
            raise NoData(f"the exporter has no metric {name}")
        return {
            tuple(sorted(sample.labels.items())): sample
            for sample in self.samples[name]
            if all(sample.labels.get(key, "") == value for key, value in labels.items())
        }


class _Rates:
    """Each series' increase a second over a window."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._history: deque[tuple[float, dict[_Labels, float]]] = deque()

    def update(self, values: dict[_Labels, float], now: float) -> dict[_Labels, float]:
        history = self._history
        restarted = history and any(values.get(key, old) < old for key, old in history[-1][1].items())
        if restarted:
            history.clear()
        if not history or now > history[-1][0]:
            history.append((now, values))
        while len(history) > 2 and now - history[1][0] >= 0.95 * self._window:
            history.popleft()
        if len(history) < 2:
            raise NoData("the counter has restarted" if restarted else NEEDS_SECOND_SCRAPE)
        then, before = history[0]
        return {key: (value - before.get(key, 0)) / (now - then) for key, value in values.items()}


class _Formula:
    def __init__(self, kpi: Kpi, step: float) -> None:
        self.declared = (kpi, step)
        self._kpi = kpi
        self._max_age = kpi.max_age or max(_DEFAULT_MAX_AGE_S, 3 * step)
        self._rates: dict[str, _Rates] = defaultdict(lambda: _Rates(kpi.window))
        self._age = 0.0

    def read(self, page: Exposition, now: float) -> Reading:
        self._age = 0.0
        try:
            return Reading.of(self._value(page, now) * self._kpi.scale, self._age)
        except NoData as reason:
            return Reading.missing(reason)

    def _value(self, page: Exposition, now: float) -> float:
        kpi, name = self._kpi, self._kpi.metric
        if kpi.quantile is not None:
            if page.types.get(name) == "summary":
                return self._gauge(page, name, kpi.labels | {"quantile": f"{kpi.quantile:g}"}, now)
            buckets = f"{name.removesuffix('_bucket')}_bucket"
            return histogram_quantile(kpi.quantile, self._rate("value", page, buckets, kpi.labels, now))
        if kpi.per:
            return self._ratio(page, (name, kpi.labels), (kpi.per, kpi.per_labels), now)
        if page.has(f"{name}_sum") and page.has(f"{name}_count"):
            return self._ratio(page, (f"{name}_sum", kpi.labels), (f"{name}_count", kpi.labels), now)
        return self._term("value", page, name, kpi.labels, now)

    def _ratio(
        self,
        page: Exposition,
        top: tuple[str, dict[str, str]],
        bottom: tuple[str, dict[str, str]],
        now: float,
    ) -> float:
        terms: list[float] = []
        lack = None
        for role, (name, labels) in (("top", top), ("bottom", bottom)):
            try:
                terms.append(self._term(role, page, name, labels, now))
            except NoData as reason:
                lack = lack or reason  # The other counter must still see this scrape.
        if lack or terms[1] == 0:
            raise lack or NoData(NO_RATIO)
        return terms[0] / terms[1]

    def _term(self, role: str, page: Exposition, name: str, labels: dict[str, str], now: float) -> float:
        if not page.has(name) and page.has(f"{name}_total"):
            name = f"{name}_total"
        cumulative = page.types.get(name) in ("counter", "histogram", "summary") or name.endswith("_total")
        if cumulative if self._kpi.rate is None else self._kpi.rate:
            return sum(self._rate(role, page, name, labels, now).values())
        return self._gauge(page, name, labels, now)

    def _gauge(self, page: Exposition, name: str, labels: dict[str, str], now: float) -> float:
        values, _ = self._series(page, name, labels, now)
        if len(values) != 1:
            raise NoData(f"{name} has {len(values) or 'no'} series with those labels; it needs exactly one")
        return next(iter(values.values()))

    def _rate(
        self, role: str, page: Exposition, name: str, labels: dict[str, str], now: float
    ) -> dict[_Labels, float]:
        values, sampled_at = self._series(page, name, labels, now)
        # A label such as code="500" is born with its first event, so until then its share is zero.
        if not values and not (role == "top" and self._kpi.per):
            raise NoData(f"{name} has no series with those labels")
        return self._rates[role].update(values, sampled_at)

    def _series(
        self, page: Exposition, name: str, labels: dict[str, str], now: float
    ) -> tuple[dict[_Labels, float], float]:
        samples = page.select(name, labels)
        stamps = [float(sample.timestamp) for sample in samples.values() if sample.timestamp is not None]
        sampled_at = max(stamps, default=now)
        self._age = max(self._age, now - sampled_at)
        if self._age > self._max_age:
            raise NoData(f"stale: the exporter's sample is {self._age:.0f}s old")
        return {key: sample.value for key, sample in samples.items()}, sampled_at


def histogram_quantile(quantile: float, rates: Mapping[_Labels, float]) -> float:
    """As Prometheus does it: linear within a bucket, and the highest finite bound above that."""
    counts: dict[float, float] = defaultdict(float)
    try:
        for labels, rate in rates.items():
            counts[float(dict(labels)["le"])] += rate
    except (KeyError, ValueError):
        raise NoData("a bucket has no numeric `le` label") from None
    if not counts.get(math.inf) or len(counts) < 2:
        raise NoData(NO_OBSERVATIONS)
    rank, lower, below = quantile * counts[math.inf], min(0.0, *counts), 0.0
    for upper, count in sorted(counts.items())[:-1]:
        if count >= rank and count > below:
            return lower + (upper - lower) * (rank - below) / (count - below)
        lower, below = upper, count
    return lower


class Exporter:
    """Scraped once a step for all the KPIs that name it."""

    def __init__(self, url: str, kpis: Mapping[str, Kpi], step: float, timeout: float) -> None:
        self.names = list(kpis)
        self._url = url
        self._fetcher = Fetcher(timeout)
        self._formulas = {name: _Formula(kpi, step) for name, kpi in kpis.items()}
        stems = {_SUFFIX.sub("", name) for kpi in kpis.values() for name in (kpi.metric, kpi.per) if name}
        names = rf"(?:{'|'.join(map(re.escape, stems))})(?:_(?:{_SUFFIXES}))*(?![\w:])"
        self._wanted = re.compile(rf"^[ \t]*+(?:#[ \t]++TYPE[ \t]++)?{names}[^\r\n]*", re.MULTILINE)

    def carry_on_from(self, before: "Exporter") -> None:
        """KPIs that are declared as before keep their rates' windows."""
        for name, formula in before._formulas.items():
            if name in self._formulas and self._formulas[name].declared == formula.declared:
                self._formulas[name] = formula

    def read(self, now: float) -> list[Reading]:
        reply = self._fetcher.get(self._url)
        if reply.status != 200:
            raise NoData(f"the exporter answers HTTP {reply.status}")
        page = Exposition(reply, self._wanted)
        return [formula.read(page, now) for formula in self._formulas.values()]
