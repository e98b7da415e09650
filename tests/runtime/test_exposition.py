"""Our reading of exporters' pages, against prometheus_client's writing and against damage."""

from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import Metric, exposition
from prometheus_client.openmetrics import exposition as open_metrics
from prometheus_client.samples import Exemplar

from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.exposition import PageReader
from mild_runtime.telemetry.fetch import Reply
from mild_runtime.telemetry.reading import NoData
from mild_runtime.telemetry.scrape import Formula

PAGE = b"""# TYPE a histogram
a_bucket{le="0.1",x="\\\\\\""} 1 1000 # {id="}"} 0.05
a_bucket{le="+Inf"} 2
a_count 2
a_sum 0.3
a 7
"""
SCRAPS = [bytes([each]) for each in b'{}"\\,= \t\n#-.\0\xff'] + [
    b"NaN",
    b"-Inf",
    b"9" * 400,
    b"\n# EOF\n",
    b"",
]
LABELS = st.dictionaries(st.sampled_from(["x", "y_1"]), st.text('{}"\\n,=# \né\r\u2028', max_size=6))
QUICK = settings(max_examples=200, derandomize=True, deadline=None, database=None)


def read(page, piece=1000, content_type=""):
    reader = PageReader(["a"])
    kept = reader.wanted_lines(page[start : start + piece] for start in range(0, len(page), piece))
    return reader.parse(Reply(200, content_type, kept.decode(errors="replace")))


@QUICK
@given(LABELS, st.floats(min_value=0), st.sampled_from([None, 12.5]), st.booleans(), st.integers(1, 50))
def test_what_the_client_library_writes_is_read_back(labels, value, stamp, is_open_metrics, piece):
    families = [Metric(name, "Some # help", "counter") for name in ("a", "a_other")]
    for family in families:
        family.add_sample(f"{family.name}_total", labels, value, stamp, Exemplar({"id": "} 1"}, 2))
    writer = open_metrics if is_open_metrics else exposition
    page = read(writer.generate_latest(SimpleNamespace(collect=lambda: families)), piece)
    assert page.samples == {"a_total": {tuple(sorted(labels.items())): (value, stamp)}}
    assert page.types["a_total"] == "counter"


@QUICK
@given(st.lists(st.tuples(st.integers(0, len(PAGE)), st.integers(0, 3), st.sampled_from(SCRAPS)), max_size=4))
def test_a_damaged_page_gives_a_value_or_a_reason(edits):
    damaged = PAGE
    for place, length, scrap in edits:
        damaged = damaged[:place] + scrap + damaged[place + length :]
    for keys in ({}, {"quantile": 0.9}, {"per": "a_count"}):
        formula = Formula(Kpi(scrape="http://unused.invalid", metric="a", **keys), 1)
        with suppress(NoData):
            for now, page in enumerate((PAGE, damaged)):
                reading = formula.read(read(page), now)
                assert (reading.value is None) == bool(reading.reason)


def test_pages_as_scripts_write_them():
    page = read(b'\xef\xbb\xbfa{x="1",} 1\r\n\r\n  a { x = "2" }\t2  \r\n')
    assert [sample.value for sample in page.samples["a"].values()] == [1, 2]


def test_open_metrics_without_its_end_is_cut_short():
    with pytest.raises(NoData, match="cut short"):
        read(b"a 12", content_type="application/openmetrics-text")
