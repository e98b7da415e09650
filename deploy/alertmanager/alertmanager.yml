# Copy the inhibit rule into your own file, or add your pager to the receiver.
route:
  receiver: operators
  group_by: [alertname, instance, incident]
  # A forecast may come less than a minute ahead, and the default wait is 30 s.
  group_wait: 5s
  group_interval: 30s

receivers:
  - name: operators

inhibit_rules:
  - source_matchers: [alertname="MildIncident"]
    target_matchers: [alertname="MildVictim"]
    equal: [instance, incident]
