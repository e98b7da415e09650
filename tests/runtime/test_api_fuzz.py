"""Schemathesis against the whole API. MILD_FUZZ_EXAMPLES makes the run longer."""

import os

import hypothesis
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

EXAMPLES = int(os.environ.get("MILD_FUZZ_EXAMPLES", 4))
# Names that exist, so that requests get past the 404.
KNOWN = {"id": 1, "name": "api"}


def test_no_request_gives_a_server_error_or_an_undocumented_answer(operate, monkeypatch):
    monkeypatch.setattr("mild_runtime.access.rates.BURST", 10**9)
    site = operate()
    site.inject("cross_traffic", size=1.5, ramp=5)
    site.suggestion()
    schema = schemathesis.openapi.from_wsgi("/openapi.json", site.client.application)
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) > 40
    for operation in operations:
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @hypothesis.settings(
            max_examples=EXAMPLES,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(hypothesis.strategies.one_of(modes), hypothesis.strategies.booleans())
        def call(case, exists):
            if exists:
                case.path_parameters = {name: KNOWN[name] for name in case.path_parameters or ()}
            if case.path.endswith("/events"):
                case.query = {**(case.query or {}), "duration": 0}
            answer = case.call(headers={"Authorization": f"Bearer {site.token}"})
            checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
            case.validate_response(answer, checks=checks)

        # That one starts a training process.
        if operation.label != "POST /api/v1/models":
            call()
    site.run(2)
    assert site.get("status")["ready"]
