"""Waits for a condition and returns its value. The patience only ends a test that would hang."""

import asyncio
import inspect
import time

PATIENCE = 90


def eventually(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} did not hold within {patience} s"
        time.sleep(0.2)
    return result


async def until(condition):
    """The condition may be a coroutine function."""
    async with asyncio.timeout(PATIENCE):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.02)
