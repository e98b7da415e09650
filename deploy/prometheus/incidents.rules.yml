# The controller's own alerts, for sites where it does not send them to Alertmanager itself.
# They have no `for`: the controller has already smoothed them, and a delay would cost lead time.
groups:
  - name: mild-incidents
    rules:
      - alert: MildIncident
        expr: max without (name) (mild_alert{name="MildIncident"})
        annotations:
          summary: >-
            Incident {{ $labels.incident }}:
            {{ if eq $labels.severity "critical" }}an objective is violated{{ else }}a failure is forecast{{ end }}
          description: "Cause: {{ $labels.cause_kind }}{{ with $labels.cause }} {{ . }}{{ end }}."
          console: "{{ $labels.console }}"

      - alert: MildVictim
        expr: max without (name) (mild_alert{name="MildVictim"})
        annotations:
          summary: >-
            {{ $labels.intent }} is {{ if eq $labels.severity "critical" }}violated{{ else }}at risk{{ end }}
          description: It is a victim in incident {{ $labels.incident }}.
          console: "{{ $labels.console }}"

      - alert: MildDrift
        expr: max without (name) (mild_alert{name="MildDrift"})
        annotations:
          summary: "{{ $labels.intent }} is drifting"
          description: Its KPI has left its usual range, towards the limit.
          console: "{{ $labels.console }}"
