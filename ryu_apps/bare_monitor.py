"""The yardstick of `mild bench fleet`: asks for port counters once a second, and drops the replies unread."""

import time
from typing import Any, ClassVar

from ryu.base import app_manager
from ryu.controller import ofp_event
from ryu.controller.handler import MAIN_DISPATCHER, set_ev_cls
from ryu.lib import hub
from ryu.ofproto import ofproto_parser
from ryu.ofproto import ofproto_v1_3 as ofp
from ryu.ofproto import ofproto_v1_3_parser as parser


class BareMonitor(app_manager.RyuApp):
    OFP_VERSIONS: ClassVar = [ofp.OFP_VERSION]

    def start(self) -> None:
        super().start()
        self._datapaths: dict[int, Any] = {}
        ofproto_parser.register_msg_parser(ofp.OFP_VERSION)(_parse_only_the_handshake)
        hub.spawn(self._poll)

    @set_ev_cls(ofp_event.EventOFPStateChange, MAIN_DISPATCHER)
    def _connected(self, event: Any) -> None:
        self._datapaths[event.datapath.id] = event.datapath

    def _poll(self) -> None:
        while True:
            for datapath in list(self._datapaths.values()):
                datapath.send_msg(parser.OFPPortStatsRequest(datapath))
            hub.sleep(1 - time.monotonic() % 1)


def _parse_only_the_handshake(datapath: Any, *message: Any) -> Any:
    return None if datapath.state == MAIN_DISPATCHER else parser.msg_parser(datapath, *message)
