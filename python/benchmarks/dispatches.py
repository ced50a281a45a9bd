"""Times how long the dispatches of each recording take to reach Polars.

`cargo bench -p gpulap-report -- FOLDER` leaves recordings of ten million in a folder.
"""

import resource
import statistics
import sys
import time

import gpulap
import polars

REPEATS = 3


def measure(path: str) -> tuple[float, int]:
    began = time.perf_counter()
    frame = polars.DataFrame(gpulap.load(path).view("dispatches"))
    return time.perf_counter() - began, frame.height


if __name__ == "__main__":
    for path in sys.argv[1:]:
        seconds, rows = zip(*(measure(path) for _ in range(REPEATS)))
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000
        print(f"{path}: {rows[0]} rows in {statistics.median(seconds):.2f} s, peak {peak_mb} MB")
