"""What the agent and the coordinator do alike as a process: logs, the HTTP port, and a clean stop."""

import asyncio
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

import structlog
from aiohttp import web

from nodesonde.metrics.registry import CONTENT_TYPE

MOST_CONNECTIONS = 64

log = structlog.get_logger()


class ListenError(Exception):
    """Its text is one sentence for the user."""


def configure_logs(level: str) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", key="time"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stdout),
    )
    logging.basicConfig(handlers=[_ToJson()], level=logging.WARNING)


async def until_signalled(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    with suppress(asyncio.CancelledError):
        await task
    log.info("stopped")


@asynccontextmanager
async def listening(
    port: int, metrics: Callable[[], Awaitable[bytes]], routes: Iterable[web.RouteDef] = ()
) -> AsyncIterator[None]:
    """Serves /metrics, /healthz, /readyz and `routes` on every address. Health never depends on a probe."""

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=await metrics(), headers={"Content-Type": CONTENT_TYPE})

    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    def accept() -> asyncio.Protocol:
        # The oldest goes, so that idle connections can lock out neither Prometheus nor the kubelet.
        for connection in server.connections[:-MOST_CONNECTIONS]:
            if connection.transport:
                connection.transport.abort()
        return server()

    app = web.Application(client_max_size=1024)
    app.add_routes([web.get("/metrics", scrape), web.get("/healthz", alive), web.get("/readyz", alive), *routes])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, max_headers=64, logger=_quiet_logger())
    await runner.setup()
    assert runner.server
    server = runner.server
    try:
        listener = await asyncio.get_running_loop().create_server(accept, sock=_bind(port), backlog=32)
        try:
            yield
        finally:
            listener.close()
    finally:
        await runner.cleanup()


def _bind(port: int) -> socket.socket:
    both = socket.has_dualstack_ipv6()
    try:
        return socket.create_server(("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both)
    except OSError as error:
        raise ListenError(f"metrics_port: cannot listen on {port}: {error.strerror}") from error


def _quiet_logger() -> logging.Logger:
    """aiohttp logs a traceback for each piece of garbage that it is sent."""
    logger = logging.getLogger("nodesonde.http")
    logger.addFilter(lambda record: not (record.exc_info and "http_exceptions" in type(record.exc_info[1]).__module__))
    return logger


class _ToJson(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.warning(record.getMessage(), logger=record.name, exc_info=record.exc_info)
