# promtool test rules rules.test.yml
rule_files: [controller.rules.yml, incidents.rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy controller, a standby, a restart and an intent with no objective raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="mild",instance="a"}', values: 1x9 0 1x19}
      - {series: 'up{job="mild",instance="b"}', values: 1x30}
      - {series: 'mild_steps_total{job="mild",instance="a"}', values: 0+12x9 stale 0+12x19}
      - {series: 'mild_late_steps_total{job="mild",instance="a"}', values: 0+1x9 stale 0+1x19}
      - {series: 'mild_sample_age_seconds{job="mild",instance="a"}', values: 3000x30}
      - {series: 'mild_step_interval_seconds{job="mild",instance="a"}', values: 3600x30}
      - {series: 'mild_switches_connected{job="mild",instance="a"}', values: 2x10 0 2x18}
      - {series: 'mild_link_up{job="mild",instance="a",link="s1:1-s2:1"}', values: 1x30}
      - {series: 'mild_findings{job="mild",instance="a",kind="conflict"}', values: 0x30}
      - {series: 'mild_intent_state{job="mild",instance="a",intent="guests",state="unknown"}', values: 1x30}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[30m])', eval_time: 30m, exp_samples: []}

  - name: a lone controller that dies raises one alert
    interval: 1m
    input_series:
      - {series: 'up{job="mild",instance="a"}', values: 1 0x20}
      - {series: 'mild_steps_total{job="mild",instance="a"}', values: 1 stale}
    promql_expr_test:
      - expr: &firing count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MildNoActiveController",severity="critical"}', value: 1}

  - name: losing every switch raises one alert
    interval: 1m
    input_series:
      - {series: 'mild_steps_total{job="mild",instance="a"}', values: 0+12x20}
      - {series: 'mild_switches_connected{job="mild",instance="a"}', values: 0x20}
      - {series: 'mild_switch_connected{job="mild",instance="a",switch="s1"}', values: 0x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MildNoSwitches",severity="critical"}', value: 1}

  - name: each lasting fault raises its own alert
    interval: 1m
    input_series:
      - {series: 'up{job="mild",instance="a"}', values: 1x30}
      - {series: 'up{job="mild",instance="b"}', values: 0x30}
      - {series: 'mild_steps_total{job="mild",instance="a"}', values: 0+12x30}
      - {series: 'mild_late_steps_total{job="mild",instance="a"}', values: 0+4x30}
      - {series: 'mild_sample_age_seconds{job="mild",instance="a"}', values: 30x30}
      - {series: 'mild_step_interval_seconds{job="mild",instance="a"}', values: 5x30}
      - {series: 'mild_switches_connected{job="mild",instance="a"}', values: 1x30}
      - {series: 'mild_switch_connected{job="mild",instance="a",switch="s1"}', values: 1x30}
      - {series: 'mild_switch_connected{job="mild",instance="a",switch="s2"}', values: 0x30}
      - {series: 'mild_link_up{job="mild",instance="a",link="s1:1-s2:1"}', values: 0x30}
      - {series: 'mild_intent_state{job="mild",instance="a",intent="api",state="unknown"}', values: 1x30}
      - {series: 'mild_intent_limit{job="mild",instance="a",intent="api"}', values: 0x30}
      - {series: 'mild_findings{job="mild",instance="a",kind="shadowed"}', values: 2x30}
      - {series: 'mild_notification_failing{job="mild",instance="a",destination="apprise 1"}', values: 1x30}
      - {series: 'mild_notification_failures_total{job="mild",instance="a",destination="apprise 1"}', values: 0+1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="MildControllerDown",severity="warning"}', value: 1}
          - {labels: '{alertname="MildStepsStalled",severity="critical"}', value: 1}
          - {labels: '{alertname="MildStepsLate",severity="warning"}', value: 1}
          - {labels: '{alertname="MildSwitchDisconnected",severity="warning"}', value: 1}
          - {labels: '{alertname="MildLinkDown",severity="warning"}', value: 1}
          - {labels: '{alertname="MildIntentUnknown",severity="warning"}', value: 1}
          - {labels: '{alertname="MildFinding",severity="warning"}', value: 1}
          - {labels: '{alertname="MildNotificationsFailing",severity="warning"}', value: 1}

  - name: the controller's alerts pass through at once, and end with their series
    interval: 1m
    input_series:
      - series: mild_alert{name="MildIncident",severity="warning",incident="7",cause="s1:1-s2:1",cause_kind="link",console="c"}
        values: 1 stale
      - {series: 'mild_alert{name="MildVictim",severity="critical",incident="7",intent="api",console="c"}', values: "1"}
      - {series: 'mild_alert{name="MildDrift",severity="info",intent="web",console="d"}', values: "1"}
    alert_rule_test:
      - alertname: MildIncident
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning, incident: "7", cause: "s1:1-s2:1", cause_kind: link, console: c}
            exp_annotations: {summary: "Incident 7: a failure is forecast", description: "Cause: link s1:1-s2:1.", console: c}
      - {alertname: MildIncident, eval_time: 1m, exp_alerts: []}
      - alertname: MildVictim
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: critical, incident: "7", intent: api, console: c}
            exp_annotations: {summary: api is violated, description: It is a victim in incident 7., console: c}
      - alertname: MildDrift
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: info, intent: web, console: d}
            exp_annotations:
              {summary: web is drifting, description: "Its KPI has left its usual range, towards the limit.", console: d}
