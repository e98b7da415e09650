# The controller's configuration in the lab. `mild lab` fills in `mode` and the topology file.

step: 1s
model: edge_cloud
network:
  forwarding: managed
prometheus: http://127.0.0.1:9090

# With `snet`, which is built in, these are the paper's eight KPIs.
# `and ... offset` leaves a rate unknown, rather than too low, until its window has filled.
kpis:
  cpu_pct:
    promql: 100 * avg(rate(work_cpu_seconds_total[3s]) / cpu_quota_cores and work_cpu_seconds_total offset 3s)
    unit: "%"
  ram_pct:
    promql: 100 * avg(process_resident_memory_bytes / memory_budget_bytes)
    unit: "%"
  storage_pct:
    promql: 100 * spool_bytes / spool_limit_bytes
    unit: "%"
  sri:
    probe: ["http://10.0.0.11:8000/healthz", "http://10.0.0.12:8001/healthz", "http://10.0.0.13:8002/healthz"]
    within: 100ms
  api_latency:
    promql: 1000 * histogram_quantile(0.95, sum by (le) (rate(request_seconds_bucket{service="api"}[3s])))
    unit: ms
  analytics_tput:
    promql: sum(rate(jobs_done_total[3s]) and jobs_done_total offset 3s)
    unit: jobs/s
  telemetry_queue:
    promql: avg_over_time(queue_depth[1s])
    unit: events

intents:
  api:
    objective: api_latency < 300
    depends_on: [telemetry]
    traffic: {from: 10.0.0.1, to: 10.0.0.11, tcp_port: 8000, needs: 300kbit/s}
  analytics:
    objective: analytics_tput > 15
    context: [cpu_pct]
    traffic: {from: 10.0.0.1, to: 10.0.0.12, tcp_port: 8001, needs: 200kbit/s}
  telemetry:
    objective: telemetry_queue < 100
    depends_on: [analytics]
    traffic: {from: 10.0.0.1, to: 10.0.0.13, tcp_port: 8002, needs: 100kbit/s}

limitable:
  backup: {from: 10.0.0.50, floor: 200kbit/s}
  depot: {from: 10.0.0.51, floor: 200kbit/s}
  archive: {from: 10.0.0.52, floor: 200kbit/s}
