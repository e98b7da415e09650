"""The programs that run on the lab's hosts.

    users --GET /work----> api
                            | an event for each request
    users --POST /ingest-> telemetry
                            | a job for each batch of events
    users --POST /submit-> analytics

Every call waits for its answer and the telemetry queue is bounded, so trouble in one spreads to the rest.
"""

PORTS = {"api": 8000, "analytics": 8001, "telemetry": 8002}
METRICS_PORT = 9100
