"""One real controller on SQLite, whose Prometheus never answers."""

import select
import socket
import subprocess

import pytest
from controller.peers import Controller, Switch

from mild_lab.sim.openflow import Message, frame
from mild_lab.speed.contenders import free_port
from mild_lab.waiting import wait_for
from mild_runtime.store.backup import back_up, restore
from mild_runtime.store.folder import file_url

CONFIG = "step: 5s\nprometheus: http://127.0.0.1:{}\nkpis: {{hung: {{promql: up}}}}"


@pytest.fixture(scope="module")
def prometheus():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


@pytest.fixture(scope="module")
def controller(tmp_path_factory, prometheus):
    running = Controller(tmp_path_factory.mktemp("state"), CONFIG.format(prometheus.getsockname()[1]))
    with running.process:
        try:
            wait_for(running.metrics, "the controller", timeout=90)
            yield running
        finally:
            running.process.kill()


def test_echoes_are_answered_while_a_query_hangs(controller, prometheus):
    switch = Switch(controller, 1)
    wait_for(lambda: "switch 1 connected" in controller.log.read_text(), "the switch")
    prometheus.settimeout(60)

    def answered_before_it_gave_up():
        with prometheus.accept()[0] as query:
            query.recv(65536)
            before = switch.echoes
            switch.send(frame(Message.ECHO_REQUEST, 7))
            wait_for(lambda: switch.echoes > before, "the echo")
            return not select.select([query], [], [], 0)[0]

    wait_for(answered_before_it_gave_up, "an echo during a query", timeout=60)


def test_a_second_controller_on_the_same_database_refuses_to_start(controller, tmp_path):
    apart = {"MILD_STATE_DIR": str(tmp_path), "MILD_LISTEN": f"127.0.0.1:{free_port()}"}
    env = controller.env | apart | {"MILD_DATABASE_URL": file_url(controller.log.with_name("state.db"))}
    argv = [word if word != str(controller.port) else str(free_port()) for word in controller.argv]
    second = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=90)
    assert second.returncode == 2 and "another controller is using" in second.stderr


def test_it_starts_again_from_a_backup_that_is_restored_under_it(controller, tmp_path):
    url = file_url(controller.log.with_name("state.db"))
    back_up(url, tmp_path / "backup.db")
    assert controller.rest.post("pause")["paused"]
    restore(tmp_path / "backup.db", url, True, 0, "ann")
    wait_for(lambda: controller.log.read_text().count("the first token") == 2, "a new start", timeout=90)
    wait_for(controller.metrics, "the controller")
    assert not controller.rest.get("pause")["paused"]
