# The microservices testbed of the MILD paper (Fig. 6): the same services on one switch.
# It has no links, so its faults are the services' own.

switches:
  s1: {dpid: 1}

hosts:
  client: {at: "s1:1", ip: 10.0.0.1}
  api: {at: "s1:2", ip: 10.0.0.11}
  analytics: {at: "s1:3", ip: 10.0.0.12}
  telemetry: {at: "s1:4", ip: 10.0.0.13}

lab:
  config: lab/mild.yaml
  workload: {client: client, api: api, analytics: analytics, telemetry: telemetry}
