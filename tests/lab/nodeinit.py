"""Process 1 of a node: shuts it off from the machine, then runs containerd, the kubelet and kube-proxy.

It starts in new mount, process, network, IPC and host name namespaces. When it ends, so does every pod of the node.
"""

import os
import socket
import stat
import subprocess
import sys
import time
from pathlib import Path

from tests.lab.network import zone
from tests.lab.processes import run, wait_for
from tests.lab.tools import tool

# The kubelet insists on these machine-wide values. It finds them in ordinary files.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
# No disk, console, watchdog or kernel log.
DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9), "tty": (5, 0)}


def mount(*arguments):
    run("mount", "--no-mtab", *arguments)


def make_read_only(path):
    mount("-o", "remount,bind,ro", path)


def hide_machine_state(directory):
    mount("-t", "tmpfs", "tmpfs", "/run")
    for name in ("log", "lib"):
        (directory / name).mkdir()
        mount("--bind", directory / name, f"/var/{name}")


def protect_kernel_settings():
    mount("--bind", "/proc/sys/net", "/proc/sys/net")  # These belong to the node's own network, and stay writable.
    mount("--rbind", "/proc/sys", "/proc/sys")
    make_read_only("/proc/sys")
    for key, value in KUBELET_SYSCTLS.items():
        stand_in = Path("/run", key.replace("/", "."))
        stand_in.write_text(f"{value}\n")
        mount("--bind", stand_in, f"/proc/sys/{key}")
    if Path("/proc/sysrq-trigger").exists():
        mount("--bind", "/dev/null", "/proc/sysrq-trigger")
    # Control groups are among these, so pods stay in the group of whoever started the lab and none can be frozen.
    for target in run("findmnt", "--submounts", "--list", "--noheadings", "--output=TARGET", "/sys").stdout.split():
        make_read_only(target)


def replace_devices():
    new = Path("/run/dev")
    new.mkdir()
    mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", new)
    for name, number in DEVICES.items():
        os.mknod(new / name, stat.S_IFCHR, os.makedev(*number))
        (new / name).chmod(0o666)
    os.mkfifo(new / "kmsg")  # The kubelet does not start without one to read.
    os.open(new / "kmsg", os.O_RDWR)
    for name in ("pts", "shm"):
        (new / name).mkdir()
    mount("-t", "devpts", "-o", "newinstance,ptmxmode=666", "devpts", new / "pts")
    (new / "ptmx").symlink_to("pts/ptmx")
    (new / "fd").symlink_to("/proc/self/fd")
    mount("--move", new, "/dev")


def start(directory, name, *flags):
    path = f"{tool('containerd').parent}:{os.environ['PATH']}:/usr/sbin:/sbin"
    with (directory / f"{name}.log").open("w") as log:
        subprocess.Popen([tool(name), *flags], stdout=log, stderr=log, env={"PATH": path})


def main(name, directory, kubeconfig, node_addresses):
    if os.getpid() != 1 or "shared:" in Path("/proc/self/mountinfo").read_text():
        sys.exit("this must be process 1 of new namespaces, with private mounts")
    socket.sethostname(name)
    hide_machine_state(directory)
    protect_kernel_settings()
    replace_devices()
    mount("--make-rshared", "/")  # For the kubelet. The mounts were private, so they are shared with nothing outside.
    start(directory, "containerd", f"--config={directory}/containerd.toml")
    wait_for("the images", (directory / "images-loaded").exists, timeout=600, every=0.1)
    start(
        directory,
        "kubelet",
        f"--config={directory}/kubelet.json",
        f"--kubeconfig={kubeconfig}",
        f"--cert-dir={directory}/pki",
        f"--node-ip={node_addresses}",
        f"--node-labels=topology.kubernetes.io/zone={zone(name)}",
        "--housekeeping-interval=50s",
    )
    start(directory, "kube-proxy", f"--config={directory}/kube-proxy.json")
    while True:
        try:
            os.wait()
        except ChildProcessError:
            time.sleep(60)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3], sys.argv[4])
