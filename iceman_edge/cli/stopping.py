"""Ctrl-C, SIGTERM and SIGHUP stop a command, whatever it is doing, and leave no draft behind."""

import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from iceman_edge.files import remove_drafts

GRACE_SECONDS = 2.0
FINISHING_SECONDS = 60.0
_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Terminated(BaseException):
    """Unlike Ctrl-C, it is never taken for the end of an input."""


class Stopping:
    """A signal raises an exception, so that the command unwinds.

    Python raises it only once a kernel or a library returns, and may lose it in a callback. So a
    thread ends the process if that takes too long. A command that has files to finish after Ctrl-C
    sets `finishes`, and gets longer, unless Ctrl-C comes again.
    """

    def __init__(self) -> None:
        self.status = 0  # as a shell reports the signal that came
        self.finishes = False
        self._over = False

    @contextmanager
    def armed(self, until_exit: bool) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                heard, bell = socket.socketpair()
                bell.setblocking(False)
                threading.Thread(target=self._enforce, args=(heard,), daemon=True).start()
                stack.callback(bell.close)
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(bell.fileno()))
                stack.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
                for number in _SIGNALS:
                    if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                        stack.callback(signal.signal, number, signal.signal(number, self._raise))
            try:
                yield
            finally:
                self._over = not until_exit
                self.finishes = False

    def _raise(self, number: int, _: object) -> None:
        # Only once, or a second signal would cut the cleaning up short.
        if not self.status:
            self.status = 128 + number
            sys.unraisablehook = self._lost
            raise KeyboardInterrupt if number == signal.SIGINT else Terminated

    def _lost(self, unraisable: Any) -> None:
        if issubclass(unraisable.exc_type, KeyboardInterrupt | Terminated):
            self._end(self.status)

    def _enforce(self, heard: socket.socket) -> None:
        with heard:
            while rung := heard.recv(1):
                # `watch` has handlers and time limits of its own.
                if signal.getsignal(number := rung[0]) != self._raise and not self.status:
                    continue
                time.sleep(GRACE_SECONDS)
                if self.finishes and self.status == 128 + signal.SIGINT:
                    select.select([heard], [], [], FINISHING_SECONDS)
                    if not self.finishes:  # It has finished, and may still exit by itself.
                        time.sleep(GRACE_SECONDS)
                if not self._over:
                    self._end(128 + number)

    @staticmethod
    def _end(status: int) -> None:
        remove_drafts()
        os._exit(status)
