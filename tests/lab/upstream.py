"""The resolver behind CoreDNS. It stands for the whole outside world: what it does not list does not exist."""

from tests.lab import network
from tests.lab.tools import tool

SEARCH_DOMAIN = "corp.test"
EXTERNAL_NAME = "api.shop.test"
RECORDS = {
    EXTERNAL_NAME: "198.18.0.201",
    "mail.shop.test": "198.18.0.202",
    f"wiki.{SEARCH_DOMAIN}": "198.18.0.203",
}


def start(lab, more_records=None):
    directory = lab.directory / "upstream"
    directory.mkdir(exist_ok=True)
    records = "".join(f"{name}. 5 IN A {address}\n" for name, address in (RECORDS | (more_records or {})).items())
    (directory / "root.zone").write_text(f". 5 IN SOA ns.test. lab.test. 1 60 60 60 5\n. 5 IN NS ns.test.\n{records}")
    (directory / "Corefile").write_text(f".:53 {{\nbind {network.UPSTREAM}\nfile {directory}/root.zone .\n}}\n")
    lab.daemons.start("upstream", [*lab.cp.enter, tool("coredns"), "-conf", directory / "Corefile"])
    lab.daemons.wait_until("upstream", lambda: "CoreDNS-" in lab.daemons.log("upstream").read_text())


def stop(lab):
    lab.daemons.stop("upstream")
