"""Small servers that pass bytes on, perhaps late, perhaps into another network namespace."""

import asyncio
import contextlib
import socket
import threading
import time


@contextlib.contextmanager
def in_background(coroutine):
    """Runs a coroutine in a thread of its own, and cancels it and its tasks on the way out."""
    loop = asyncio.new_event_loop()
    finished = asyncio.Event()

    async def until_finished():
        task = asyncio.create_task(coroutine)
        await finished.wait()
        task.cancel()

    def work():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(until_finished())

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(finished.set)
        thread.join()


def _socket_in(namespace, kind):
    with namespace.entered():
        made = socket.socket(socket.AF_INET, kind)
    made.setblocking(False)
    return made


async def _copy(reader, writer, delay):
    # A queue, so that every byte is late by the same time however many others are on their way.
    waiting = asyncio.Queue()

    async def deliver():
        while True:
            due, data = await waiting.get()
            await asyncio.sleep(due - time.monotonic())
            if not data:
                return writer.close()
            writer.write(data)

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(deliver())
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                waiting.put_nowait((time.monotonic() + delay, data))
        waiting.put_nowait((time.monotonic() + delay, b""))


async def relay_tcp(listener, namespace, target, delay=0.0, source=None):
    """Joins each connection to `target` in `namespace`. What the client sends arrives `delay` seconds late."""

    async def join(client_reader, client_writer):
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError, asyncio.CancelledError):
            stack.callback(client_writer.close)
            onward = _socket_in(namespace, socket.SOCK_STREAM)
            try:
                onward.bind((source or "", 0))
                await asyncio.get_running_loop().sock_connect(onward, target)
            except BaseException:
                onward.close()
                raise
            reader, writer = await asyncio.open_connection(sock=onward)
            stack.callback(writer.close)
            await asyncio.gather(_copy(client_reader, writer, delay), _copy(reader, client_writer, 0))

    with contextlib.closing(await asyncio.start_server(join, sock=listener, backlog=1024)):
        await asyncio.Future()


async def relay_udp(listener, namespace, target, delay):
    """The same for datagrams that get one reply each."""
    loop = asyncio.get_running_loop()

    async def ask(data, client):
        await asyncio.sleep(delay)
        with _socket_in(namespace, socket.SOCK_DGRAM) as onward, contextlib.suppress(OSError):
            onward.sendto(data, target)
            listener.sendto(await asyncio.wait_for(loop.sock_recv(onward, 65535), 5), client)

    listener.setblocking(False)
    async with asyncio.TaskGroup() as tasks:
        while True:
            tasks.create_task(ask(*await loop.sock_recvfrom(listener, 65535)))
