"""The product as users get it: installed into an empty environment, and run outside the checkout.

MILD_TEST_PYTHONS lists interpreters, separated by colons. The wheel goes into the first and the git URL
into the last; by default both are the one that runs the tests.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from lab.commands import lab_up

from mild_lab.waiting import wait_for

CHECKOUT = Path(__file__).parents[2]
PYTHONS = os.environ.get("MILD_TEST_PYTHONS", sys.executable).split(os.pathsep)


def run(*argv, **options):
    return subprocess.run(argv, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def install(scripts, *what):
    run(scripts / "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check", *what)


def environment(python, folder, requirement):
    run(python, "-m", "venv", folder)
    install(folder / "bin", requirement)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    # From a copy, because setuptools would pack whatever an earlier build left in the checkout.
    source = tmp_path_factory.mktemp("wheel") / "source"
    shutil.copytree(CHECKOUT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    run(sys.executable, "-m", "build", "--wheel", source)
    return next(source.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory, wheel):
    return environment(PYTHONS[0], tmp_path_factory.mktemp("from-wheel"), wheel)


def forecast_in_the_lab(scripts, folder):
    """Runs the lab until the shipped model forecasts, and returns the controller's log."""

    def all_forecast():
        intents = lab.rest.items("intents")
        return len(intents) == 3 and all(one["forecast"] and one["state"] == "compliant" for one in intents)

    with lab_up(folder, mild=scripts / "mild") as lab:
        wait_for(all_forecast, "every intent to be compliant and forecast", timeout=90, every=0.5)
        assert lab.mild("exec", "sh", "-c", "command -v ryu-manager").stdout.strip() == str(
            scripts / "ryu-manager"
        )
    return next(folder.glob("mild-lab/*-controller.log")).read_text()


def test_from_a_wheel(from_wheel, tmp_path):
    assert "Traceback" not in forecast_in_the_lab(from_wheel, tmp_path)


def test_from_a_git_url(tmp_path):
    scripts = environment(PYTHONS[-1], tmp_path / "env", f"git+{CHECKOUT.as_uri()}")
    assert "Traceback" not in forecast_in_the_lab(scripts, tmp_path)


def test_under_ryu_itself(from_wheel, wheel, tmp_path):
    # Ryu's last release builds only with an old setuptools, and brings its own ryu-manager.
    install(from_wheel, "setuptools==67.6.1", "wheel", "pbr")
    install(from_wheel, "--no-build-isolation", "ryu==4.34")
    install(from_wheel, "--force-reinstall", "--no-deps", wheel)
    run(from_wheel / "pip", "uninstall", "--yes", "os-ken")  # So that nothing else can be running the app.
    log = forecast_in_the_lab(from_wheel, tmp_path)
    assert "ryu.controller.ofp_handler" in log
    assert "Traceback" not in log
