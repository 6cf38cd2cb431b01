"""Holding Ctrl-C and SIGTERM back until the run can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int) -> None:
        super().__init__(signal.Signals(signal_number).name)
        self.signal_number = signal_number


@contextmanager
def deferred_interrupts() -> Iterator[list[int]]:
    """Collect signals in the yielded list, and raise on leaving. A second Ctrl-C raises at once."""
    received: list[int] = []

    def remember(number: int, _frame: object) -> None:
        # Schedulers repeat SIGTERM while they wait, so only a person's insistence counts.
        if number == signal.SIGINT and number in received:
            raise Interrupted(number)
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM)
    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, remember) for number in numbers if on_main_thread}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if received:
        raise Interrupted(received[0])
