"""Takes turns with the other processes of a benchmark, as turns.h does."""

import os
import socket
from collections.abc import Iterator

PATH = os.environ.get("GPULAP_BENCH_TURNS")


def take(count: int) -> Iterator[None]:
    """Yields once in each turn, and then waits until the others have had all of theirs."""
    # This moves only the calling thread, so a profiler's own threads keep the other cores.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(PATH))
        for _ in range(count):
            connection.sendall(b".")
            if not connection.recv(1):
                raise SystemExit("the benchmark has stopped handing out turns")
            yield
        connection.shutdown(socket.SHUT_WR)
        connection.recv(1)
