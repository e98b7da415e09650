"""`mild lab demo` as a person without root meets it. `test_closed_loop.py` has it on Open vSwitch."""

import os
import re
import select
import subprocess
import sys
from pathlib import Path
from shutil import which

import pytest
from console.gestures import card, commit, press
from playwright.sync_api import expect, sync_playwright

from mild_lab import audience
from mild_lab.audience import Audience
from mild_lab.waiting import wait_for

HURRIED_MILD = """
from dataclasses import replace
from mild_cli.main import main
from mild_lab import demo
demo.CONGESTION = replace(demo.CONGESTION, ramp=10)
main()
"""


@pytest.fixture
def terminal():
    keyboard, line = os.openpty()
    yield keyboard, line
    os.close(keyboard)
    os.close(line)


def test_without_root_the_loop_closes_on_simulated_switches_and_is_approved_in_the_console(terminal):
    keyboard, line = terminal
    # In a user namespace that maps nobody, it is `nobody` with no privileges, and can still read the project.
    command = ["setsid", "--ctty", "unshare", "--user", sys.executable, "-c", HURRIED_MILD, "lab", "demo"]
    options = {"stdin": line, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **options) as demo, sync_playwright() as playwright:

        def hear(pattern):
            said = ""
            while not (found := re.search(pattern, said, re.S)):
                more = demo.stdout.readline()
                assert more, said
                said += more
            return found

        try:
            link, secret, log = hear(r"cannot run here.*SIMULATED.*Console +(\S+=(\S+)).*Log +(\S+)").groups()
            hear("press Enter")
            os.write(keyboard, b"\n")
            page = playwright.chromium.launch(executable_path=which("chromium")).new_page()
            page.set_default_timeout(120_000)
            page.goto(link)
            page.get_by_role("link", name="Review the fix").click()
            assert secret not in page.url
            hear("detour rules on the switches so far: none.*Approve within")
            press(page, "Approve")
            commit(page, "Apply")
            hear(r"Approved by visitor.*\d on s1, \d on s3, \d on s4.*helped.*Latency is back.*stays up")
            expect(card(page, "Fix in force")).to_contain_text("It helped", timeout=30_000)
            for unwanted in (secret, "Traceback", "refused", "someone else"):
                assert unwanted not in Path(log).read_text()
            os.write(keyboard, b"\n")
            hear("The lab is gone")
            assert demo.wait(30) == 0
            assert not Path(log).exists()
        finally:
            demo.terminate()


@pytest.mark.parametrize("attached", [True, False], ids=["an unattended terminal", "no terminal"])
def test_with_nobody_there_every_wait_ends(attached, terminal, monkeypatch):
    for wait in ("START_S", "DECIDE_S", "STAY_S"):
        monkeypatch.setattr(audience, wait, 0.05)
    said = []
    nobody = Audience(terminal[1] if attached else None, said.append, lambda: None)
    nobody.welcome()
    assert wait_for(nobody.consent, "the demo to go on")
    nobody.stay(None, has_used_console=lambda: False)
    assert "Nobody answers, so the demo plays the operator." in said


@pytest.mark.parametrize(("typed", "approves"), [(b"\n", True), (b"what?\n No\n", False)])
def test_only_an_answer_to_the_question_decides(typed, approves, terminal):
    keyboard, line = terminal
    person = Audience(line, print, lambda: None)
    os.write(keyboard, b"\n")
    select.select([line], [], [])
    assert person.consent() is None
    os.write(keyboard, typed)
    assert wait_for(lambda: {person.consent()} - {None}, "the answer") == {approves}
