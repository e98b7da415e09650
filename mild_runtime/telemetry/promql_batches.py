"""Many queries over few connections. Prometheus takes 512 in all, and its other clients need some."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Mapping

from mild_runtime.scheduler import Scheduler
from mild_runtime.telemetry.fetch import OUT_OF_REACH, TIMED_OUT
from mild_runtime.telemetry.prometheus import CONNECTIONS, Prometheus, Server
from mild_runtime.telemetry.promql import Query, Series
from mild_runtime.telemetry.reading import NoData, Reading

_MAX_BATCH = 40
_PART = "mild_part"


class Queries:
    """Past one for each connection, queries are joined with `or`, and told apart by a label.

    One that is refused or slow spoils its batch. So the members of a failed batch are asked alone, each until
    it has been answered.
    """

    def __init__(
        self, queries: Mapping[str, Query], server: Server, scheduler: Scheduler, timeout: float
    ) -> None:
        self.names = list(queries)
        self._queries = queries
        self._scheduler = scheduler
        # Ends just before the step's own deadline, so that one slow query does not cost the others' readings.
        self._timeout = 0.9 * timeout
        self._prometheus = Prometheus(server, self._timeout)
        self._alone: set[str] = set()

    def read(self, now: float) -> list[Reading]:
        joined = [name for name in self.names if name not in self._alone]
        size = min(math.ceil(len(self.names) / CONNECTIONS), _MAX_BATCH)
        waiting = deque(joined[start : start + size] for start in range(0, len(joined), size))
        waiting += ([name] for name in self._alone)
        readings: dict[str, Reading] = {}
        deadline = time.monotonic() + self._timeout

        def work() -> None:
            while waiting and time.monotonic() < deadline:
                batch = waiting.popleft()
                self._alone.update(batch)  # Beforehand, as the deadline may end this task.
                try:
                    readings.update(self._ask_together(batch) if len(batch) > 1 else self._ask_alone(*batch))
                    self._alone.difference_update(batch)
                except NoData as reason:
                    readings.update(dict.fromkeys(batch, Reading.missing(reason)))
                    if not str(reason).startswith(OUT_OF_REACH):
                        waiting.extend([name] for name in batch if len(batch) > 1)
                    elif not str(reason).startswith(TIMED_OUT):
                        self._alone.difference_update(batch)

        self._scheduler.gather([work] * min(len(waiting), CONNECTIONS), self._timeout)
        overdue = Reading.missing(f"{TIMED_OUT} {self._timeout:g}s")
        return [readings.get(name, overdue) for name in self.names]

    def _ask_alone(self, name: str) -> dict[str, Reading]:
        query, ask = self._queries[name], self._prometheus.query
        result = ask(query.text)
        return {
            name: query.reading(result, ask(query.age_text) if query.age_text and len(result) == 1 else [])
        }

    def _ask_together(self, names: list[str]) -> dict[str, Reading]:
        queries = {name: self._queries[name] for name in names}
        texts = dict.fromkeys(
            text for each in queries.values() for text in (each.as_vector, each.age_text) if text
        )
        parts = {text: str(number) for number, text in enumerate(texts)}
        joined = " or ".join(
            f'label_replace({text}, "{_PART}", "{part}", "", "")' for text, part in parts.items()
        )
        found: dict[str | None, Series] = defaultdict(list)
        try:
            for series in self._prometheus.query(joined):
                found[series["metric"][_PART]].append(series)
        except (KeyError, TypeError):
            raise NoData("the answer is not to the query") from None
        return {
            name: query.reading(found[parts[query.as_vector]], found[parts.get(query.age_text)])
            for name, query in queries.items()
        }
