"""Launches a kernel from many kinds of Python frame: launching.py BACKEND [LIBRARY].

For each launch it prints its frames in this file as Python itself sees them, as a line of JSON.
"""

from __future__ import annotations

import asyncio
import json
import marshal
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType

import backends

ONE_AT_A_TIME = threading.Lock()


def print_frames(frame: FrameType | None) -> int:
    frames = []
    while frame:
        code = frame.f_code
        if code.co_filename == __file__:
            frames.append([getattr(code, "co_qualname", code.co_name), frame.f_lineno])
        frame = frame.f_back
    return os.write(1, f"{json.dumps(frames[::-1])}\n".encode())


def launch() -> None:
    with ONE_AT_A_TIME:
        # Both calls are on one line, which is the one that is printed.
        _ = print_frames(sys._getframe()), backends.launch()


class Layer:
    def __init__(self) -> None:
        launch()

    def __call__(self) -> None:
        launch()
        launch()

    @property
    def größe(self) -> None:
        launch()

    def 前向(self) -> None:
        launch()


def inner_generator() -> Iterator[None]:
    for _ in range(3):
        launch()
        yield


def outer_generator() -> Iterator[None]:
    yield from inner_generator()
    launch()


async def coroutine() -> None:
    await asyncio.sleep(0)
    launch()


def recurse(depth: int) -> None:
    if depth > 0:
        recurse(depth - 1)
    else:
        launch()


def recompile() -> None:
    """Each function is freed before the next is made, which then gets its address."""
    for blank_lines in range(20):
        scope: dict[str, Callable[[], None]] = {"launch": launch}
        code = compile("def made():" + "\n" * blank_lines + "\n    launch()", __file__, "exec")
        # Code that comes from a `.pyc` file lacks the hashes that the compiler leaves.
        exec(code if blank_lines < 10 else marshal.loads(marshal.dumps(code)), scope)  # noqa: S102
        del code
        scope.pop("made")()


def key(number: int) -> int:
    launch()
    return number


def on_threads() -> None:
    threads = [threading.Thread(target=recurse, args=(depth,)) for depth in (1, 2, 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_every_way() -> None:
    # The interpreter specializes a call once it has run a few times.
    for _ in range(10):
        layer = Layer()
    layer()
    _ = layer.größe
    layer.前向()
    list(outer_generator())
    asyncio.run(coroutine())
    sorted([2, 1], key=key)
    recompile()
    on_threads()
    recurse(400)


def main() -> None:
    child = os.fork()
    backends.open_device(*sys.argv[1:])
    if child == 0:
        recurse(3)
    else:
        in_every_way()
        assert os.waitpid(child, 0)[1] == 0
        # No driver works in this child, but the parent's stacks must go on.
        child = os.fork()
        if child == 0:
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        launch()


if __name__ == "__main__":
    main()
