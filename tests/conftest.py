import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` has three workers. Real switches mostly wait, but many at once disturb the timing."""
    for item in items:
        folder = item.path.parent.name
        group = {"controller": "controller", "lab": "lab", "install": "lab"}.get(folder, "simulated")
        item.add_marker(pytest.mark.xdist_group(group))
