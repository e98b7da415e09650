"""MILD Assurance as a Ryu app: wiring and timers. The decisions are in `mild_runtime`."""

import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from ryu.base import app_manager
from ryu.controller import ofp_event
from ryu.controller.handler import DEAD_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from ryu.lib import hub
from ryu.ofproto import ofproto_v1_3

from mild_runtime.assurance import Assurance
from mild_runtime.errors import InputError
from mild_runtime.intents.settings import load_settings
from mild_runtime.logs import format_logs
from mild_runtime.network.description import Endpoint
from mild_runtime.northbound.api import create_api
from mild_runtime.northbound.configuration import reload
from mild_runtime.store.database import Store
from mild_runtime.store.folder import StateFolder
from ryu_apps import listeners
from ryu_apps.connection import guard_connections
from ryu_apps.decoding import decode_port
from ryu_apps.green import GreenScheduler
from ryu_apps.roles import FencedChannels, Office

_FIRST_INTENT = """No intents are declared, so there is nothing to assure yet. Put this in a file, try it with
`mild check FILE`, and start again with MILD_CONFIG=FILE:

    intents:
      web:
        objective: path_delay < 50
        traffic: {from: 10.0.0.1, to: 10.0.0.2}
"""


class MildAssurance(app_manager.RyuApp):
    OFP_VERSIONS: ClassVar = [ofproto_v1_3.OFP_VERSION]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._scheduler = GreenScheduler()
        self._timers: list[Any] = []
        listeners.set_openflow_defaults()
        guard_connections(self._others_want_packets)
        try:
            format_logs()
            config_file = os.environ.get("MILD_CONFIG")
            self._config_file = Path(config_file).absolute() if config_file else None
            self._settings = load_settings(self._config_file)
            self._folder = StateFolder(os.environ.get("MILD_STATE_DIR"))
            self._store = Store(os.environ.get("MILD_DATABASE_URL") or self._folder.database_url)
            self._openflow_address = listeners.claim_openflow_address()
            self._http = listeners.listen_http(os.environ.get("MILD_LISTEN") or "127.0.0.1:8080")
            self._office = Office(self._store.lease, self._scheduler)
        except InputError as error:
            print(error, file=sys.stderr)
            sys.exit(2)

    def start(self) -> None:
        super().start()
        self._channels = FencedChannels(self._scheduler.now, self._store.lease)
        self.logger.info("OpenFlow 1.3 on %s", self._openflow_address)
        url = listeners.http_url(self._http)
        (self._folder.path / "url").write_text(f"{url}\n")
        signal.signal(signal.SIGHUP, lambda *_: hub.spawn(self._reload))
        self.logger.info("the console is at %s/, and REST under /api/v1", url)
        self.logger.info("the first token is in %s", self._folder.token_file)
        if self._office.won:
            self._lead()
        self._timers.append(hub.spawn(self._office.hold, self._lead))
        self._timers.append(hub.spawn(listeners.serve_http, self._http, self._office))

    def _lead(self) -> None:
        self._assurance = Assurance(
            self._settings, self._store, self._channels, self._scheduler, _forwarders()
        )
        self._assurance.notifier.own_url = listeners.http_url(self._http)
        self._channels.fabric = self._assurance.fabric
        self._office.api = create_api(self._assurance, self._folder.token, self._config_file)
        early, self._office.arrivals = self._office.arrivals or {}, None
        for event in early.values():
            self._state_changed(event)
        self._timers += [hub.spawn(self._scheduler.repeat, *timer) for timer in self._assurance.timers]
        if not self._assurance.config.intents:
            self.logger.info(_FIRST_INTENT)

    def stop(self) -> None:
        for timer in self._timers:
            hub.kill(timer)
        if self._office.arrivals is None:
            self._assurance.learning.close()
        self._office.resign()
        super().stop()

    def _reload(self) -> None:
        if self._office.arrivals is None:
            with suppress(InputError):  # It has been logged.
                reload(self._assurance, self._config_file, "SIGHUP")
            return
        try:
            self._settings = load_settings(self._config_file)
        except InputError as error:
            self.logger.error("the configuration stays as it was: %s", error)

    def _others_want_packets(self) -> bool:
        """Not on a standby, where another app would forward beside its twin on the active controller."""
        return self._office.arrivals is None and bool(_packet_observers())

    @set_ev_cls(ofp_event.EventOFPStateChange, [MAIN_DISPATCHER, DEAD_DISPATCHER])
    def _state_changed(self, event: Any) -> None:
        datapath = event.datapath
        arrived = event.state == MAIN_DISPATCHER
        if self._office.arrivals is not None:
            self._office.arrivals[datapath] = event
            if not arrived:
                del self._office.arrivals[datapath]
            return
        current = self._channels.datapath(datapath.id)
        # A switch may reconnect before its old connection is seen to die.
        if current and (arrived or current is datapath):
            self._channels.close(datapath.id)
            self._assurance.switch_down(datapath.id)
            current.close()
        if arrived:
            ports = {number: decode_port(port) for number, port in datapath.ports.items()}
            if self._assurance.switch_up(datapath.id, ports):
                self._channels.open(datapath, self._assurance.packet_in)

    @set_ev_cls(ofp_event.EventOFPPortStatus, MAIN_DISPATCHER)
    def _port_changed(self, event: Any) -> None:
        message = event.msg
        if self._channels.datapath(message.datapath.id) is message.datapath:
            port = None if message.reason == ofproto_v1_3.OFPPR_DELETE else decode_port(message.desc)
            self._assurance.port_changed(Endpoint(message.datapath.id, message.desc.port_no), port)


def _forwarders() -> list[str]:
    """The other apps that handle packet-ins, but for Ryu's own link discovery."""
    return sorted(set(_packet_observers()) - {"switches"})


def _packet_observers() -> Collection[str]:
    return app_manager.lookup_service_brick(ofp_event.NAME).observers.get(ofp_event.EventOFPPacketIn) or ()
