"""Runs of the real command in forked processes, which die at a chosen step or moment.

Forking from one process that has imported everything makes hundreds of kills affordable.
Each line on stdin is a JSON order, and each answer on stdout is an exit status.
"""

import json
import os
import pkgutil
import signal
import subprocess
import sys
import time
from importlib import import_module


class Launcher:
    def __enter__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-I", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        return self

    def __exit__(self, *exception):
        self._process.communicate()

    def run(self, *words, step=None, after=None):
        """The exit status. The process is killed before its rename or removal number `step`, or `after` seconds."""
        print(json.dumps([list(map(str, words)), step, after]), file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


def _child(words, step):
    from tokenbale._base import limits
    from tokenbale._pipeline import plan
    from tokenbale.cli import main

    signal.alarm(300)
    limits.PART_BYTES, plan._SMALLEST_JOB = 4000, 3000
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    steps = iter(range(10**9))

    def dying(function):
        def wrapper(*arguments):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments)

        return wrapper

    os.replace, os.remove = dying(os.replace), dying(os.remove)
    os.fsync = lambda handle: None  # a kill, unlike a power cut, loses nothing that was written
    os._exit(main(words))


if __name__ == "__main__":
    import tokenbale

    for module in pkgutil.walk_packages(tokenbale.__path__, "tokenbale."):
        if not any(word in module.name for word in ("ray_", "builders", ".load", "__main__")):
            import_module(module.name)
    for line in sys.stdin:
        words, step, after = json.loads(line)
        if not (child := os.fork()):
            _child(words, step)
        if after is not None:
            time.sleep(after)
            os.kill(child, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
