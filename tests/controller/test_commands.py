"""The command line beside a real controller and Open vSwitch."""

import json
import signal

from controller.networks import OURS, SQUARE

from mild_lab.waiting import wait_for

CONFIG = """
step: 250ms
network: {file: topology.yaml}
intents:
  web: {objective: reachable, traffic: {from: 10.0.0.1, to: 10.0.0.2}, cap: 1Mbit/s}
"""


def test_from_the_preflight_to_the_cleanup(build):
    site = build(SQUARE)
    bed = site.bed
    site.start(CONFIG)
    site.ping("h1", "h2")
    state = f"MILD_STATE_DIR={bed.folder / 'state'}"

    def mild(*words, status=0):
        ran = bed.namespace.run(["env", state, "mild", *words], None, check=False)
        assert ran.returncode == status, ran
        return ran.stdout + ran.stderr

    def rules():
        dumps = ("dump-flows", "dump-meters", "dump-groups")
        return {
            (name, line.strip())
            for name in bed.description.switches
            for dump in dumps
            for line in bed.ofctl("--no-stats", dump, name).splitlines()
            if "=" in line and "xid=" not in line
        }

    assert "secure on 4 of 4" in mild("check")
    bed.vsctl("set-fail-mode", "s4", "standalone")
    bed.ofctl("add-flow", "s2", "cookie=7,priority=65000,ip,nw_dst=10.0.0.2,actions=drop")
    wait_for(lambda: "shadowed" in str(site.rest.items("findings")), "the shadow to be found")
    failed = [each for each in json.loads(mild("check", "--json", status=1)) if each["outcome"] == "failed"]
    assert "s4 would drop our rules" in str(failed) and "10.0.0.2" in str(failed)
    bed.vsctl("set-fail-mode", "s4", "secure")

    watcher = bed.spawn(["env", state, "mild", "watch"], name="watch")
    wait_for(lambda: "following" in watcher.output(), "the watch to begin")
    site.crash()
    site.start(CONFIG, connect=False)
    wait_for(lambda: watcher.output().count("following") == 2, "the watch to go on")
    (bed.folder / "mild.yaml").write_text(CONFIG.replace("250ms", "soon"))
    assert "mild.yaml:2" in mild("reload", status=2)
    (bed.folder / "mild.yaml").write_text(CONFIG)
    mild("reload")
    wait_for(lambda: "admin changed config" in watcher.output(), "the event")
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait() == 0

    assert "another controller" in mild("cleanup", status=2)
    wait_for(lambda: "group_id" in str(rules()) and "meter=" in str(rules()), "groups and meters of ours")
    site.crash()
    ours = rules()
    # The last two are in our ranges, and deleting them would take another's flow along.
    for command, rule in (
        ("add-meter", "meter=5,kbps,band=type=drop,rate=5"),
        ("add-group", "group_id=5,type=all,bucket=output:1"),
        ("add-meter", "meter=61439,kbps,band=type=drop,rate=6"),
        ("add-group", f"group_id={0x4DFFFFFF},type=all,bucket=output:2"),
        ("add-flow", f"table=4,priority=9,udp,actions=meter:61439,group:{0x4DFFFFFF}"),
    ):
        bed.ofctl(command, "s1", rule)
    theirs = rules() - ours | {each for each in ours if "cookie=0x7," in each[1]}
    everything = rules()
    assert mild("cleanup", "--dry-run").count("would remove") == 4 and rules() == everything
    bed.vsctl("set-controller", "s3", "tcp:127.0.0.1:1")
    assert "did not call: 3" in mild("cleanup", "--wait", "5s", status=1)
    assert [name for name, flows in site.flows(OURS).items() if flows] == ["s3"]
    bed.connect_switches(switches=["s3"])
    mild("cleanup")
    assert rules() == theirs
