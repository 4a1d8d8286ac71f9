"""A person's request to probe one pair of nodes, and the agent's answer. Both travel in the agent's Lease."""

from pydantic import BaseModel, Field

LASTS = 60
"""An older request is ignored."""


class PairRequest(BaseModel, frozen=True):
    id: str = Field(max_length=64)
    at: float
    to: str = Field(pattern=r"^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$")
    port: int | None = Field(default=None, ge=1, le=65535)
    protocol: str = Field(default="tcp", pattern="^(tcp|udp)$")


class PairRow(BaseModel, frozen=True):
    probe: str
    address: str
    ok: bool
    result: str


class PairAnswer(BaseModel, frozen=True):
    id: str
    rows: tuple[PairRow, ...] = ()
    error: str = ""
