"""Tables and event files as people have them."""

import gzip
import json

import numpy as np
import pytest

from mild_runtime.errors import InputError
from mild_runtime.telemetry.tables import read_table
from mild_runtime.telemetry.tables_events import read_events

EXPECTED = [[1.5, 10], [2.5, np.nan], [np.nan, np.nan], [4.5, 40]]


def timed(*times, header="time"):
    return f"{header},a,b\n{times[0]},1.5,10\n{times[1]},2.5,\n{times[2]},4.5,40\n"


def read(tmp_path, content, **options):
    (tmp_path / "kpis.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / "kpis.csv", **options)


@pytest.mark.parametrize(
    "content",
    [
        "t,a,b\n0,1.5,10\n1,2.5,\n3,4.5,40\n",
        "\ufeffb,note,t,a\r\n40,late,3,4.5\r\n10,,0,1.5\r\nN/A,ok,1,2.5",
        "Weekly export;;\n\nt;a;b\n0;1,5;10\n1;2,5;-\n;;\n3;4,5;40\n",
        "t\ta\tb\n0\t1.5\t10\n1\t2.5\t+Inf\n3\t4.5\t40\n",
        ' t , a , b ,\n"0", "1.5", 10,\n1, 2.5 , null,\n3, 4.5, 40,\n',
        ",t,a,b\n0,0,1.5,10\n1,1,9,\n2,1,2.5,\n3,3,4.5,40\n",
        "t,a,b\n0,1.5,10\nt,a,b\n1,2.5,\n3,4.5,40\n",
        "t,metric,value\n0,a,1.5\n1,a,2.5\n3,a,4.5\n0,b,10\n3,b,40\n",
    ],
)
def test_every_form_gives_the_same_table(tmp_path, content):
    table = read(tmp_path, content)
    np.testing.assert_array_equal(table.columns(["a", "b"]), EXPECTED)
    assert (list(table.values.index), sorted(table.values)) == ([0, 1, 2, 3], ["a", "b"])


@pytest.mark.parametrize(
    "times",
    [
        ("2026-01-31 23:59:00", "2026-02-01 00:00:00", "2026-02-01 00:02:00"),
        ("2026-03-29T01:59:00.3+01:00", "2026-03-29T03:00:00.4+02:00", "2026-03-29T01:01:59Z"),
        ("31/01/2026 23:59", "01/02/2026 00:00", "01/02/2026 00:02"),
        ("1/31/2026 11:59 PM", "2/1/2026 12:00 AM", "2/1/2026 12:02 AM"),
        (1768931660, 1768931720, 1768931840),
        (1768931660000, 1768931720100, 1768931839900),
    ],
)
def test_timestamps_give_steps_and_are_kept(tmp_path, times):
    table = read(tmp_path, timed(*times))
    np.testing.assert_array_equal(table.columns(["a", "b"]), EXPECTED)
    assert (table.step_s, table.times.dropna().tolist()) == (60, list(times))


def test_a_gzipped_table_in_a_folder(tmp_path):
    (tmp_path / "dataset.csv.gz").write_bytes(gzip.compress(timed(0, 1, 3, header="t").encode()))
    np.testing.assert_array_equal(read_table(tmp_path).columns(["a", "b"]), EXPECTED)


def test_a_long_table_tells_sources_apart(tmp_path):
    rows = [
        f"{t},run1,{source},up{{job=x}},{t + i}" for t in range(3) for i, source in enumerate(["api", "db"])
    ]
    table = read(tmp_path, "\n".join(["t,label,source,metric,value", *rows]))
    assert table.values.to_dict("list") == {"api/up{job=x}": [0, 1, 2], "db/up{job=x}": [1, 2, 3]}


def test_a_row_for_each_interface_polled_moments_apart(tmp_path):
    rows = [f"2026-01-01 00:00:{t}0.00{port},eth{port},{t * port}" for t in range(4) for port in (1, 2, 3)]
    table = read(tmp_path, "\n".join([",interface,rate", *rows]))
    assert (table.step_s, table.values["eth3/rate"].tolist()) == (10, [0, 3, 6, 9])


def test_one_series_as_pandas_saves_it(tmp_path):
    assert read(tmp_path, ",a\n2026-01-01T00:00:00,1\n2026-01-01T00:01:00,2\n").values["a"].tolist() == [1, 2]


def test_a_coarser_step_takes_the_latest_sample(tmp_path):
    content = "time,a\n" + "".join(f"{1768931660 + second},{second}\n" for second in range(13))
    assert read(tmp_path, content, step_s=5).values["a"].tolist() == [2, 7, 12]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not a table"),
        ("t,a\n", "no rows"),
        ("0,1\n1,2\n", ":1: expected a header"),
        ("2026-01-01T00:00:00Z,1\n2026-01-01T00:01:00Z,2\n", ":1: expected a header"),
        ("a,b\n1,2\n", "no time column"),
        ("t,a,a\n0,1,2\n", "two columns are named 'a'"),
        ("t,a\n0,1\n1,12 ms\n2,3\n", ":3: '12 ms' in column 'a'"),
        ('t,a\n0,"1,234"\n1,"2,345"\n', ":2: '1,234' in column 'a'"),
        ("t,a\n0,1\n,2\n", ":3: the row has no time"),
        ("t,a\n0,1\n1,1\n2,1\nTotal,3\n", ":5: 'Total'"),
        ("t,a\n0,1\n0.5,2\n", ":3: '0.5'"),
        ("t,a\n0,1\n5,2\n10,3\n", "rises by 5"),
        ("t,a\n0,1\n1,2\n2,3\n99999999,4\n", ":5: t 99999999"),
        ("t,a\n0,1\n1,2\n2,3\n0,4\n1,5\n2,6\n", ":5: t 0 comes again"),
        ("t,a,b\n0,1,2\n1,2,3,4\n", "line 3"),
        (timed("01/02/2026 00:00", "02/02/2026 00:00", "03/02/2026 00:00"), "day or the month first"),
        (timed("2026-01-01 00:00", "soon", "2026-01-01 00:02"), ":3: 'soon'"),
        ("t,a\n0,1\n".encode("utf-16"), "not UTF-8"),
        ("t,b\n0,1\n", "no column of numbers named 'a'"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_cause_and_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content).columns(["a"])


def test_a_fault_in_a_column_that_is_not_needed_does_no_harm(tmp_path):
    assert read(tmp_path, "t,a,b\n0,1,5\n1,2,6 ms\n").columns(["a"]).tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"api": [}', ":1: not valid JSON"),
        ("[]", "expected"),
        ("{}", "at least one intent"),
        ('{"api": [], "api": []}', "given twice"),
        (json.dumps({"api": [{"start": 5, "failure_time": 4, "end": 6}]}), "api: event 1: needs start <="),
        (json.dumps({"api": [{"start": 5, "end": 6}]}), "api: event 1: failure_time"),
        (json.dumps({"api": [{"start": 1.5, "failure_time": 4, "end": 6}]}), "api: event 1: start"),
    ],
)
def test_a_bad_event_file_is_refused(tmp_path, content, message):
    (tmp_path / "events.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_events(tmp_path / "events.json")
