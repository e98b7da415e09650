# The least that scrapes the controller and passes its alerts on. Copy the parts that yours lacks.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - controller.rules.yml
  # Leave this one out if the controller has `notify.alertmanager`, which sends the same alerts itself.
  - incidents.rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: mild
    static_configs:
      - targets: ["127.0.0.1:8080"]
