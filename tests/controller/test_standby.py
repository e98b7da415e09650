"""A pair of real controllers on PostgreSQL and Open vSwitch."""

from mild_lab.chaos.takeover import Blow, take_over_repeatedly


def test_a_standby_finishes_the_plan_of_a_paused_leader_who_can_then_write_nothing(tmp_path):
    (result,) = take_over_repeatedly(tmp_path, [Blow("pause", "approve", 4)], rate=200)
    assert result.half_applied and result.state == "applied" and result.whole
    assert result.sent > 0 and result.lost == 0
    old_leader = min(tmp_path.glob("*controller.log")).read_text()
    assert "IS_SLAVE" in old_leader or "STALE" in old_leader
