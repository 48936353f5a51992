"""Time a whole process, with all that it starts, on two cores. Linux only; needs no package."""

import contextlib
import os
import shlex
import statistics
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

CORES = sorted(os.sched_getaffinity(0))[:2]
SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Measurement:
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int  # resident, all processes together
    output: str = ""


def measure(command, *, env=None, cwd=None):
    """Run `command` to its end, with `env` added to the environment. A failure raises, with what it printed."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            preexec_fn=lambda: os.sched_setaffinity(0, CORES),
        )
        with _sampling(process.pid) as samples:
            _, status, usage = os.wait4(process.pid, 0)
            wall_seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{shlex.join(words)} exited with {process.returncode}:\n{output.read()}{errors.read()}")
        # Samples can miss a brief peak. The kernel's own mark misses none, but covers only the largest process.
        peak_bytes = max([usage.ru_maxrss * 1024, *samples])
        return Measurement(wall_seconds, usage.ru_utime + usage.ru_stime, peak_bytes, output.read())


def summarize(repeats):
    """The median times, the highest peak and the last output."""
    return Measurement(
        statistics.median(each.wall_seconds for each in repeats),
        statistics.median(each.cpu_seconds for each in repeats),
        max(each.peak_bytes for each in repeats),
        repeats[-1].output,
    )


@contextlib.contextmanager
def _sampling(pid):
    samples, stop = [], threading.Event()

    def sample():
        while not stop.wait(SAMPLE_SECONDS):
            samples.append(_resident_bytes(pid))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()


def _resident_bytes(pid):
    """Of a process and its descendants. Any of them may end while it is being read."""
    total = 0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        total += int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for thread in os.listdir(f"/proc/{pid}/task"):
            children = Path(f"/proc/{pid}/task/{thread}/children").read_text().split()
            total += sum(map(_resident_bytes, children))
    return total
