"""Waits for a condition and returns its value. The patience only ends a test that would hang."""

import asyncio
import inspect

from tests.lab.processes import wait_for

PATIENCE = 90


def eventually(condition, patience=PATIENCE):
    """A process that does not listen yet, or an object that is not there yet, counts as "not yet"."""
    return wait_for(str(condition), condition, patience, every=0.2)


async def until(condition):
    """The condition may be a coroutine function."""
    async with asyncio.timeout(PATIENCE):
        while True:
            result = condition()
            if result := await result if inspect.isawaitable(result) else result:
                return result
            await asyncio.sleep(0.02)
