# What to do about an incident. Copy this file and name the copy with `policy:` in the configuration.

# The first rule that fits an incident gives the actions to try, in order.
rules:
  - when: {link: congested}
    try: [reroute, limit]
  - when: {link: [lossy, slow]}
    try: [reroute]
  # Admission limits drop a service's own requests, so none is allowed until you add a rule such as:
  # - when: {cause: api, leading_kpi: [cpu_pct, api_latency]}
  #   try: [admit]

# With `mode: auto` these are applied without asking. A limit drops traffic, so it waits for approval.
standing:
  - {action: reroute}
