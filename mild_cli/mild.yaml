# MILD Assurance. Every key is optional. To use a line such as #step, remove its #.
# Try a change with `mild check FILE`, and put it to work with `mild reload`.

# observe only watches. propose suggests fixes, which wait for `mild approve`.
# auto also applies those that the policy has a standing rule for.
mode: propose

# How often KPIs are read and intents judged. A change takes a restart.
#step: 5s

#network:
  # managed: we carry all host traffic. external: another app does.
  #forwarding: managed
  # Names and link capacities, which switches do not report. The rest is discovered.
  # Once the controller runs, `mild links --out topology.yaml` writes one to fill in.
  #file: topology.yaml

# An intent is an objective on a KPI, and the traffic that it depends on.
intents:
  web:
    # Built in, for the intent's own traffic: path_delay and path_jitter (ms),
    # path_loss and path_load (%), reachable, snet.
    objective: path_delay < 50
    # Addresses or prefixes, and tcp_port or udp_port. These two are Mininet's h1 and h2.
    traffic: {from: 10.0.0.1, to: 10.0.0.2}

  #api:
    # A KPI from `kpis` below.
    #objective: api_latency < 300
    # Steps in a row in breach that make a violation.
    #for: 3
    # Further KPIs that may explain it, and intents whose trouble can cause its own.
    #context: [queue_depth]
    #depends_on: [web]
    # A new path must have room for what it needs.
    #traffic: {to: 10.0.0.11, tcp_port: 8000, needs: 2Mbit/s}
    # Higher moves first, and may have lower ones limited.
    #priority: 100

  #guests:
    #traffic: {from: 10.0.9.0/24}
    # A standing limit.
    #cap: 5Mbit/s

# Traffic that may be limited, down to its floor, when it congests a link.
#limitable:
  #backups: {from: 10.0.0.50, floor: 1Mbit/s}

#prometheus:
  #url: http://127.0.0.1:9090
  # To sign in: token_file, or username and password_file. For a private CA: ca_file.

# Your services' KPIs. A query must give exactly one series.
#kpis:
  #api_latency:
    #promql: 1000 * histogram_quantile(0.95, sum by (le) (rate(http_request_duration_seconds_bucket[1m])))
    #unit: ms
  # Or straight from an exporter, without Prometheus.
  #queue_depth: {scrape: "http://10.0.0.13:8002/metrics", metric: queue_depth}

# Who hears of incidents and suggestions.
#notify:
  #alertmanager: http://127.0.0.1:9093
  # Chat and mail, as Apprise URLs.
  #apprise: ["mailto://mail.example.org?from=mild@example.org&to=on-call@example.org"]
  # Where people reach the console, for the links in messages.
  #public_url: https://mild.example.org
