from mild_lab.speed.api import time_api


def test_the_benchmark_times_both_servers_and_every_console_hears_each_step(tmp_path):
    timed = time_api(tmp_path, intents=10, audit_rows=100, consoles=3, step=0.3, seconds=1)
    assert timed["reads"]["intents"]["n"] == timed["reads"]["Alertmanager's alerts"]["n"] > 0
    assert timed["steps"][3]["heard_after"]["n"] >= 3
    assert timed["others"]["POST remediations/ID/rollback"]["n"] == 5
