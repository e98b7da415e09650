# The edge-to-cloud testbed of the MILD paper (Fig. 7), with a second WAN path to reroute over.
#
#                         depot
#                           |
#   client --+         +-- s2 --+         +-- api, analytics, telemetry
#            +-- s1 ---+        +--- s3 --+
#   backup --+         +-- s4 --+         +-- archive

switches:
  s1: {dpid: 1}   # LAN edge
  s2: {dpid: 2}   # WAN core
  s3: {dpid: 3}   # cloud edge
  s4: {dpid: 4}   # standby WAN core

links:
  - {ends: ["s1:1", "s2:1"], capacity: 1.5Mbit/s}
  - {ends: ["s2:2", "s3:1"], capacity: 1.5Mbit/s}
  - {ends: ["s1:2", "s4:1"], capacity: 1.5Mbit/s, cost: 2}
  - {ends: ["s4:2", "s3:2"], capacity: 1.5Mbit/s, cost: 2}

hosts:
  client: {at: "s1:3", ip: 10.0.0.1}
  api: {at: "s3:3", ip: 10.0.0.11}
  analytics: {at: "s3:4", ip: 10.0.0.12}
  telemetry: {at: "s3:5", ip: 10.0.0.13}
  backup: {at: "s1:4", ip: 10.0.0.50}
  depot: {at: "s2:3", ip: 10.0.0.51}
  archive: {at: "s3:6", ip: 10.0.0.52}

lab:
  config: lab/mild.yaml
  workload: {client: client, api: api, analytics: analytics, telemetry: telemetry}
  # Where link faults enter, and the hosts whose bulk transfers cross just that link, that way.
  fault_links:
    - {end: "s1:1", bulk_from: backup, bulk_to: depot}
    - {end: "s2:2", bulk_from: depot, bulk_to: archive}
    - {end: "s3:1", bulk_from: archive, bulk_to: depot}
    - {end: "s2:1", bulk_from: depot, bulk_to: backup}
