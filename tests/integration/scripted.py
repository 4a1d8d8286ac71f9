"""Servers on loopback that answer as a test tells them to."""

import asyncio
import contextlib
import socket

import dns.flags
import dns.message
import dns.rrset


class _Datagrams(asyncio.DatagramProtocol):
    def __init__(self, script):
        self.script = script

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, sender):
        self.script(data, sender, lambda reply: self.transport.sendto(reply, sender))


@contextlib.asynccontextmanager
async def udp_server(script, port=0):
    """Calls script(data, sender, send) for each packet, and gives its port."""
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_datagram_endpoint(lambda: _Datagrams(script), ("127.0.0.1", port))
    with contextlib.closing(transport):
        yield transport.get_extra_info("sockname")[1]


def free_port():
    """For TCP and for UDP."""
    while True:
        tcp = socket.create_server(("127.0.0.1", 0))
        with tcp, socket.socket(type=socket.SOCK_DGRAM) as udp, contextlib.suppress(OSError):
            udp.bind(tcp.getsockname())
            return tcp.getsockname()[1]


class DnsServer(contextlib.AsyncExitStack):
    """`udp` and `tcp` turn a query into a list of replies, as bytes."""

    def __init__(self):
        super().__init__()
        self.port = free_port()
        self.udp = self.tcp = lambda query: [reply(query)]
        self.delay = 0
        self.asked = []
        """Of (protocol, source port, query)."""

    async def __aenter__(self):
        await self.enter_async_context(udp_server(self._over_udp, self.port))
        await self.enter_async_context(await asyncio.start_server(self._over_tcp, "127.0.0.1", self.port))
        return self

    def _over_udp(self, data, sender, send):
        self.asked.append(("udp", sender[1], query := dns.message.from_wire(data)))
        for one in self.udp(query):
            self.callback(asyncio.get_running_loop().call_later(self.delay, send, one).cancel)

    async def _over_tcp(self, reader, writer):
        with contextlib.closing(writer):
            query = dns.message.from_wire(await reader.readexactly(int.from_bytes(await reader.readexactly(2))))
            self.asked.append(("tcp", 0, query))
            writer.writelines(len(one).to_bytes(2) + one for one in self.tcp(query))


def reply(query, records=("192.0.2.1",), rcode=0, truncated=False):
    response, question = dns.message.make_response(query), query.question[0]
    response.set_rcode(rcode)
    response.flags |= dns.flags.TC if truncated else 0
    if records and not rcode and question.rdtype == dns.rdatatype.A:
        response.answer.append(dns.rrset.from_text(question.name, 300, "IN", "A", *records))
    return response.to_wire()
