"""The lab's promise to leave the machine alone."""

import json
import urllib.request
from pathlib import Path

import pytest

from tests.lab import network
from tests.lab.errors import LabError
from tests.lab.processes import Daemons, Process, run
from tests.lab.tools import tool


def test_no_link_of_the_lab_leads_to_the_machine(bare_lab):
    def links(host, kind):
        listed = json.loads(network.host(host).run(tool("ip"), "-json", "link", "show", "type", kind).stdout)
        return {link["ifname"] for link in listed if link}

    assert links("switch", "veth") == {"cp", *bare_lab.nodes}
    assert links("cp", "veth") == {"eth0"}
    assert "nodesonde" not in run(tool("ip"), "link").stdout


def test_a_node_sees_kernel_settings_and_control_groups_read_only_and_no_disk(bare_lab):
    (init,) = bare_lab.daemons.get("n1").children()
    mounts = [line.split() for line in Path(f"/proc/{init.pid}/mountinfo").read_text().splitlines()]
    protected = [fields for fields in mounts if fields[4] == "/proc/sys" or fields[4].startswith("/sys")]
    assert {"/proc/sys", "/sys", "/sys/fs/cgroup"} <= {fields[4] for fields in protected}
    assert [fields[4] for fields in protected if not fields[5].startswith("ro")] == []
    assert [device for device in Path(f"/proc/{init.pid}/root/dev").iterdir() if device.is_block_device()] == []


def test_the_machines_own_network_is_never_taken_for_a_host():
    with pytest.raises(LabError, match="own network"):
        network.Namespace("/proc/self/ns/net").run("true")


def test_a_process_id_with_another_start_time_is_not_signalled(tmp_path):
    daemons = Daemons(tmp_path)
    ours = daemons.start("sleeper", ["sleep", "60"])
    try:
        Process(ours.pid, ours.started_at - 1).kill()
        assert ours.alive
    finally:
        daemons.stop_all()
    assert not ours.alive


def test_prometheus_opens_on_the_machines_loopback(bare_lab):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{bare_lab.monitoring.url}/-/ready", timeout=10) as reply:
        assert b"Ready" in reply.read()
