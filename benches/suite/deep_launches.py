"""Launches from deep stacks, as a framework does. Prints microseconds of CPU time a launch."""

import ctypes
import json
import sys
import time
from collections.abc import Callable

DEPTH = 35
DISTINCT_STACKS = 55
LINES_A_FUNCTION = 30
LAPS = 20
PASSES = 20


def function(name: str, callees: list[Callable[[], object]]) -> Callable[[], object]:
    """Makes a function of a usual length that calls each of these from a line of its own."""
    calls = [f"    callees[{index}]()" for index in range(len(callees))]
    unreached = ["    raise ValueError(callees[0], callees[1].name)"] * LINES_A_FUNCTION
    lines = [f"def {name}():", *calls, "    if callees: return", *unreached]
    scope: dict[str, object] = {"callees": callees}
    code = compile("\n".join(lines), f"/usr/lib/python3/site-packages/model/{name}.py", "exec")
    exec(code, scope)  # noqa: S102
    made = scope[name]
    assert callable(made)
    return made


def main() -> None:
    library = ctypes.CDLL(sys.argv[1])
    library.open_device()
    forward = function("layer", [library.launch_without_waiting] * DISTINCT_STACKS)
    for depth in range(DEPTH - 3):
        forward = function(f"caller_{depth}", [forward])
    times = []
    for _ in range(LAPS):
        began = time.thread_time_ns()
        for _ in range(PASSES):
            forward()
        times.append((time.thread_time_ns() - began) / 1000 / PASSES / DISTINCT_STACKS)
        library.launch_and_wait()
    print(json.dumps(times))


if __name__ == "__main__":
    main()
