import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` has two workers. One takes the real switches, which would disturb each other's timing."""
    for item in items:
        on_switches = item.path.parent.name in ("controller", "lab")
        item.add_marker(pytest.mark.xdist_group("switches" if on_switches else "others"))
