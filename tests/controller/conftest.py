from contextlib import ExitStack

import pytest
from controller.networks import Site

from mild_lab.testbed import Testbed
from mild_runtime.network.description import load_description


@pytest.fixture
def build(tmp_path):
    """Builds a topology. The controller is told of it only if its configuration names topology.yaml."""
    with ExitStack() as stack:

        def build(topology):
            (tmp_path / "topology.yaml").write_text(topology)
            return Site(stack.enter_context(Testbed(load_description(tmp_path / "topology.yaml"), tmp_path)))

        yield build
    for log in tmp_path.rglob("controller*.log"):
        assert "Traceback" not in log.read_text()
