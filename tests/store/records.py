"""Small records, and every row of a store."""

from mild_runtime.network.description import Endpoint
from mild_runtime.records import moment
from mild_runtime.remediation.remediation import Plan, Remediation


def remediation(number, state="suggested", **more):
    plan = Plan(hop=Endpoint(2**64 - 1, 1), capacity=None)
    fields = {"action": "reroute", "summary": "", "intents": [], "incident_id": None, "cause": None} | more
    return Remediation(
        id=number, state=state, plan=plan, created_at=moment(0), expires_at=moment(9), **fields
    )


def every_row(store):
    with store.engine.connect() as connection:
        return {
            name: sorted(map(tuple, connection.execute(table.select())), key=repr)
            for name, table in store.tables.items()
            if name != "lease"
        }
