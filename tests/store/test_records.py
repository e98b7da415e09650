"""What is stored comes back the same from either database, within bounds."""

import numpy as np
import pytest
from sqlalchemy.exc import SQLAlchemyError
from store.records import assert_every_list_is_served, audit_of, remediation, site_on

from mild_lab.faults import Fault
from mild_runtime.store.database import NotFound, Retention
from mild_runtime.store.history import History

ODD = "nul \x00, 'quotes', 100%, é, 😀"


def test_a_remediation_and_its_audit_entry_are_kept_together_or_not_at_all(store):
    first = remediation(1, summary=ODD)
    store.save_remediation(first, 1.5, "ann", ODD, inputs=b"\x00\xff")
    with pytest.raises(SQLAlchemyError):  # Inputs are stored once, and last.
        store.save_remediation(remediation(1, "applying"), 2, "ann", None, inputs=b"again")
    assert store.live_remediations() == [first] and store.inputs(1) == b"\x00\xff"
    (entry,) = audit_of(store)
    assert (entry.event, entry.note) == ("suggested", ODD.replace("\x00", "\ufffd"))


@pytest.mark.parametrize("number", [2, 2**70])
def test_what_is_not_there_is_not_found(store, number):
    for read in (store.incident, store.remediation):
        with pytest.raises(NotFound):
            read(number)


def test_retention_drops_the_oldest_but_nothing_in_force(store):
    store.retention = Retention(audit=4, remediations=3, inputs=2)
    for number in range(1, 11):
        store.save_remediation(remediation(number, "applied" if number == 2 else "expired"), 0, "", "", b".")
    assert [each.id for each in store.remediations(None, None, 99)] == [10, 9, 8, 2]
    assert [each.id for each in audit_of(store)] == [10, 9, 8, 7]
    assert store.inputs(9)
    with pytest.raises(NotFound):
        store.inputs(8)


def test_history_is_read_back_and_pruned(store):
    history, values = History(store, lambda: None), np.arange(600.0).reshape(300, 2)
    history.write(["a", "b"], 1200, 0.5, values)
    assert (
        np.concatenate([rows for *_, rows in history.scan(["b"], 600, 749.5)]).tolist()
        == values[:, 1:].tolist()
    )
    history.prune(700, 10**6)
    assert history.earliest() == 660


def test_the_whole_loop_and_its_api_run_on_it(store):
    site = site_on(store)
    site.run(15)
    site.world.inject(Fault("cross_traffic", size=2, ramp=0))
    site.run(25)
    site.start_controller(store)
    call = assert_every_list_is_served(site)
    (waiting,) = call("remediations?state=suggested").json["items"]
    assert call(f"remediations/{waiting['id']}/approve", "POST").json["state"] == "applied"
    assert call("audit?actor=admin").json["items"][0]["event"] == "applying"
    assert call(f"incidents/{waiting['incident_id']}").json["state"] == "open"
    for path in (
        "audit?actor=%00",
        f"audit?before={2**40}",
        f"incidents/{2**40}",
        f"incidents/{2**40}/verdict",
    ):
        assert call(path).status_code < 500, path
