"""An event loop that jumps to the next timer. It polls no socket, which makes it quick."""

import asyncio
import selectors

EPOCH = 1_800_000_000.0


class _Skipping(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout + 1e-7  # Or a timer within the clock's resolution would spin for ever.
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipping = _Skipping()
        super().__init__(self._skipping)

    def time(self):
        return self._skipping.now


def now():
    return EPOCH + asyncio.get_running_loop().time()
