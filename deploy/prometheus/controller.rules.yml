# Whether the controller can do its job. The first two rules expect the scrape job to be named mild.
groups:
  - name: mild-controller
    rules:
      - alert: MildNoActiveController
        expr: absent(mild_steps_total{job="mild"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No active MILD controller is being scraped
          description: The switches keep their rules, but no intent is watched and no new host is learned.

      - alert: MildControllerDown
        expr: up{job="mild"} == 0 and on (job) mild_steps_total
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: Another controller is active, but this one could not take over from it.

      - alert: MildStepsStalled
        expr: mild_sample_age_seconds > 3 * mild_step_interval_seconds + 10
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has stopped measuring"
          description: The states that it reports are old. Its log says why.

      - alert: MildStepsLate
        expr: rate(mild_late_steps_total[10m]) > 0.2 * rate(mild_steps_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the steps of {{ $labels.instance }} are late
          description: A source or a switch is slow, or the machine is short of CPU.

      - alert: MildNoSwitches
        expr: mild_switches_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No switch is connected to {{ $labels.instance }}
          description: Check the OpenFlow address in its log against `ovs-vsctl get-controller`.

      - alert: MildSwitchDisconnected
        expr: mild_switch_connected == 0 and on (job, instance) mild_switches_connected > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Switch {{ $labels.switch }} is disconnected
          description: Its rules cannot be changed, and its links are not measured.

      - alert: MildLinkDown
        expr: mild_link_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Link {{ $labels.link }} is down
          description: Declare maintenance on it if this is planned.

      - alert: MildIntentUnknown
        expr: mild_intent_state{state="unknown"} == 1 and ignoring (state) mild_intent_limit
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Intent {{ $labels.intent }} has no data
          description: Its objective could break unnoticed. `mild status` gives the reason.

      - alert: MildFinding
        expr: mild_findings > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Something works against the intents: {{ $labels.kind }}"
          description: The details are in the controller's log and under /api/v1/findings.

      - alert: MildNotificationsFailing
        expr: mild_notification_failing == 1 and increase(mild_notification_failures_total[15m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot notify {{ $labels.destination }}"
          description: The number is the destination's place in its list under `notify`.
