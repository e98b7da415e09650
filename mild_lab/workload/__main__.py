"""`python -m mild_lab.workload ROLE KNOBS ADDRESSES`, as the lab starts it on each host."""

import json
import sys
from pathlib import Path

from prometheus_client import start_http_server

from mild_lab.workload import METRICS_PORT
from mild_lab.workload.bulk import transfer
from mild_lab.workload.calls import serve
from mild_lab.workload.knobs import Knobs
from mild_lab.workload.services import SERVICES
from mild_lab.workload.small_host import SmallHost
from mild_lab.workload.users import generate_load


def main(role: str, knobs: Knobs, addresses: dict[str, str]) -> None:
    if role == "bulk":
        transfer(knobs)
        return
    start_http_server(METRICS_PORT)
    if role == "client":
        generate_load(knobs, addresses)
    else:
        serve(role, SERVICES[role](SmallHost(knobs), addresses))


if __name__ == "__main__":
    main(sys.argv[1], Knobs(Path(sys.argv[2])), json.loads(sys.argv[3]))
