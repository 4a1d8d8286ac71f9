"""The record that the coordinator keeps changing, to see how old a replica's knowledge is.

Its address is the time of the change, in a reserved range that nothing connects to.
"""

from ipaddress import ip_address

from nodesonde.model.checks import Family

_SPAN = 2**24
_BASES = {Family.IPV4: ip_address("241.0.0.0"), Family.IPV6: ip_address("100::1:0:0")}


def address_at(now: float, family: Family = Family.IPV4) -> str:
    return str(_BASES[family] + int(now) % _SPAN)


def time_of(address: str, now: float) -> float | None:
    """When the beacon got this address, taking the reading nearest to now. None for any other address."""
    try:
        offset = int(ip_address(address)) - int(_BASES[Family.of(address)])
    except ValueError:
        return None
    if not 0 <= offset < _SPAN:
        return None
    return int(now) + (offset - int(now) + _SPAN // 2) % _SPAN - _SPAN // 2
