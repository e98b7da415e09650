"""Another forwarding app, written against Ryu's API alone. It never uses the ports in AVOID."""

import json
import os

from ryu.base import app_manager
from ryu.controller import ofp_event
from ryu.controller.handler import CONFIG_DISPATCHER, MAIN_DISPATCHER, set_ev_cls
from ryu.lib.packet import ethernet, packet
from ryu.ofproto import ofproto_v1_3 as ofp
from ryu.ofproto import ofproto_v1_3_parser as parser

AVOID = {tuple(end) for end in json.loads(os.environ.get("AVOID", "[]"))}


class LearningSwitch(app_manager.RyuApp):
    OFP_VERSIONS = [ofp.OFP_VERSION]

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.ports = {}

    def install(self, datapath, priority, port, **fields):
        actions = [parser.OFPActionOutput(port, ofp.OFPCML_NO_BUFFER)]
        instructions = [parser.OFPInstructionActions(ofp.OFPIT_APPLY_ACTIONS, actions)]
        fits = parser.OFPMatch(**fields)
        datapath.send_msg(
            parser.OFPFlowMod(datapath, priority=priority, match=fits, instructions=instructions)
        )

    @set_ev_cls(ofp_event.EventOFPSwitchFeatures, CONFIG_DISPATCHER)
    def connected(self, event):
        self.install(event.msg.datapath, 0, ofp.OFPP_CONTROLLER)

    @set_ev_cls(ofp_event.EventOFPPacketIn, MAIN_DISPATCHER)
    def forward(self, event):
        datapath, in_port = event.msg.datapath, event.msg.match["in_port"]
        frame = packet.Packet(event.msg.data).get_protocol(ethernet.ethernet)
        self.logger.info("learning switch saw %#x from %s at %s", frame.ethertype, frame.src, datapath.id)
        if (datapath.id, in_port) in AVOID or frame.ethertype == 0x88CC:
            return
        self.ports[datapath.id, frame.src] = in_port
        if known := self.ports.get((datapath.id, frame.dst)):
            self.install(datapath, 1, known, in_port=in_port, eth_src=frame.src, eth_dst=frame.dst)
        everywhere = [
            port for port in datapath.ports if port < ofp.OFPP_MAX and (datapath.id, port) not in AVOID
        ]
        actions = [parser.OFPActionOutput(port) for port in ([known] if known else everywhere)]
        datapath.send_msg(parser.OFPPacketOut(datapath, ofp.OFP_NO_BUFFER, in_port, actions, event.msg.data))

    @set_ev_cls(ofp_event.EventOFPPortStatsReply, MAIN_DISPATCHER)
    def unasked(self, event):
        self.logger.info("learning switch got a reply that it never asked for")
