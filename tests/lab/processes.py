"""Running commands, waiting for conditions, and daemons that are only ever signalled by identity."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from tests.lab.errors import LabError


def run(*command, stdin=None, check=True, timeout=180, **options):
    """Runs a command to its end and returns the CompletedProcess, with text output."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, input=stdin or "", capture_output=True, text=True, timeout=timeout, **options)
    except subprocess.TimeoutExpired:
        raise LabError(f"{' '.join(words)} did not end within {timeout} s") from None
    if check and done.returncode:
        raise LabError(f"{' '.join(words)} exited with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-3000:]}")
    return done


def wait_for(what, condition, timeout=60, every=0.5):
    """Returns the first true value of condition(). A LabError or OSError from it counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if last := condition():
                return last
        except (LabError, OSError) as error:
            last = error
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:.0f} s for {what}; last: {last}")
        time.sleep(every)


def until_it_holds(check, timeout=60):
    """Repeats a function that asserts, until it no longer fails."""

    def holds():
        try:
            check()
        except AssertionError as error:
            raise LabError(str(error) or traceback.format_exc()) from None
        return True

    wait_for("a check to hold", holds, timeout, every=3)


def remove_tree(directory):
    """Removes a directory, unless something is mounted inside it and would be emptied too."""
    if f" {directory}/" in Path("/proc/self/mountinfo").read_text():
        raise LabError(f"something is mounted under {directory}; unmount it first")
    if directory.exists():
        shutil.rmtree(directory)


def _stat(pid, field):
    """A field of /proc/PID/stat, numbered as in proc(5)."""
    try:
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[field - 3])
    except (OSError, IndexError):
        return None


def _started_at(pid):
    return _stat(pid, 22)


@dataclass(frozen=True)
class Process:
    """A process id with its start time, so that a later owner of the same id is never signalled."""

    pid: int
    started_at: int | None

    @classmethod
    def of(cls, pid):
        return cls(pid, _started_at(pid))

    @contextlib.contextmanager
    def _handle(self):
        try:
            handle = os.pidfd_open(self.pid)
        except OSError:
            yield None
            return
        try:
            yield handle if self.started_at is not None and _started_at(self.pid) == self.started_at else None
        finally:
            os.close(handle)

    @property
    def alive(self):
        with self._handle() as handle:
            return handle is not None and not select.select([handle], [], [], 0)[0]

    def children(self):
        pids = [int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()]
        found = [Process.of(pid) for pid in pids if _stat(pid, 4) == self.pid]
        return found if self.alive else []

    def signal(self, number):
        with self._handle() as handle, contextlib.suppress(ProcessLookupError):
            if handle is not None:
                signal.pidfd_send_signal(handle, number)

    def kill(self):
        with self._handle() as handle:
            if handle is None:
                return
            self.signal(signal.SIGKILL)
            if not select.select([handle], [], [], 60)[0]:
                raise LabError(f"process {self.pid} survived SIGKILL for a minute")
            with contextlib.suppress(ChildProcessError):
                os.waitid(os.P_PIDFD, handle, os.WEXITED | os.WNOHANG)

    @contextlib.contextmanager
    def frozen(self):
        self.signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT)


class Daemons:
    """Background processes, recorded in a directory so that another Python process can find and end them."""

    def __init__(self, directory):
        self.directory = Path(directory)

    def start(self, name, command, environment=None):
        self.stop(name)
        self.log(name).unlink(missing_ok=True)  # So that the last run cannot be taken for this one.
        self.directory.mkdir(parents=True, exist_ok=True)
        words = [str(word) for word in command]
        pid = os.posix_spawnp(
            words[0],
            words,
            {**os.environ, **(environment or {})},
            setsid=True,
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_OPEN, 1, str(self.log(name)), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
        )
        process = Process.of(pid)
        (self.directory / f"{name}.pid").write_text(f"{pid} {process.started_at} {_boot()}")
        return process

    def log(self, name):
        return self.directory / f"{name}.log"

    def get(self, name):
        """The daemon's Process, or None when it is not running."""
        try:
            pid, started_at, boot = (self.directory / f"{name}.pid").read_text().split()
            process = Process(int(pid), int(started_at))
        except (FileNotFoundError, ValueError):
            return None
        return process if boot == _boot() and process.alive else None

    def wait_until(self, name, condition, timeout=90):
        """Waits for a daemon to be ready, and fails at once, with its log, if it exits."""
        with contextlib.suppress(LabError):
            wait_for(name, lambda: not self.get(name) or condition(), timeout, every=0.25)
            if self.get(name):
                return
        raise LabError(f"{name} did not become ready. Its log ends:\n{self.log(name).read_text()[-3000:]}")

    def stop(self, name):
        if process := self.get(name):
            process.kill()
        (self.directory / f"{name}.pid").unlink(missing_ok=True)

    def stop_all(self):
        for file in self.directory.glob("*.pid"):
            self.stop(file.stem)


def _boot():
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
