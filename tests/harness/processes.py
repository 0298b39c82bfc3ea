"""Stopping a child process, for a fault."""

import os
from contextlib import suppress


def halt(pid, signal_number):
    """Returns once every thread has stopped: until then, one may still answer."""
    os.kill(pid, signal_number)
    with suppress(ChildProcessError):
        os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
