"""On a command's path, this sends it SIGKILL just before one of the steps of its writing.

A kill after a random delay would nearly always find Python still starting. `KILL_AT_STEP` says
which step; a command that has fewer prints how many it has.
"""

import atexit
import os
import signal
import sys

WRITES = {"write", "flush", "fsync", "seek", "chmod", "mkdir", "rename", "replace", "executemany"}
steps = 0


def count(_, event, function):
    global steps
    is_step = event == "c_call" and function.__name__ in WRITES
    if is_step and not isinstance(function.__self__, str | bytes):
        steps += 1
        if steps == int(os.environ["KILL_AT_STEP"]):
            os.kill(os.getpid(), signal.SIGKILL)


def start_at_the_first_temporary_file(event, arguments):
    if event in ("open", "os.mkdir") and str(arguments[0]).endswith(".tmp"):
        sys.setprofile(count)


sys.addaudithook(start_at_the_first_temporary_file)
atexit.register(lambda: print(steps, file=sys.stderr))
