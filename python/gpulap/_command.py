"""Runs the `gpulap` command. A kernel that crashes or hangs then costs only that process."""

import functools
import importlib.metadata
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from . import _environment
from ._errors import Diagnostic, Error
from ._progress import Show

_PREFIX = "gpulap: "
_OWN_FAILURE = 125
_POLL_S = 0.1
_STOP_S = 5.0

# The keywords whose flags have other names.
_FLAGS = {
    "constants": "--constant",
    "defines": "-D",
    "include": "-I",
    "inputs": "--input",
    "points": "--point",
    "samplers": "--sampler",
    "start": "--from",
    "types": "--type",
}
_TIMES = {"budget", "delay", "duration", "max_time", "min_time", "start", "timeout", "until"}
_COMMA_LISTS = {"block", "checks", "cluster", "data", "groups"}


@functools.cache
def executable() -> str:
    """The command that was installed with this package, whatever is on the path."""
    if named := os.environ.get("GPULAP_COMMAND"):
        return named
    with suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("gpulap") or []:
            if file.name in ("gpulap", "gpulap.exe"):
                return os.path.normpath(str(file.locate()))
    raise Error("the package has lost its command; install it again, or set GPULAP_COMMAND")


def seconds(time: float | timedelta) -> float:
    return time.total_seconds() if isinstance(time, timedelta) else time


def word(value: object) -> str:
    """A value as the command takes it."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list | tuple | range):
        return ",".join(map(word, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def flags(options: Mapping[str, object]) -> list[str]:
    """The flags for keyword arguments. A list or a dictionary repeats its flag."""
    words = []
    for name, value in options.items():
        flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
        if value is None or value is False:
            continue
        if value is True:
            words.append(flag)
        elif name in _TIMES and isinstance(value, int | float | timedelta):
            words.append(f"{flag}={seconds(value):.9f}s")
        elif isinstance(value, Mapping):
            words += [f"{flag}={key}={word(each)}" for key, each in value.items()]
        elif isinstance(value, list | tuple) and name not in _COMMA_LISTS:
            words += [f"{flag}={word(each)}" for each in value]
        else:
            words.append(f"{flag}={word(value)}")
    return words


def call(arguments: Sequence[str], show: Show | None = None, cwd: str | None = None) -> str:
    """Returns standard output. A check that fails is no error, so long as there is a result."""
    said: list[str] = []
    stage = arguments[0], 0.0

    def take(line: str | None) -> None:
        nonlocal stage
        if line and line.startswith('{"done":'):
            report = json.loads(line)
            stage = report["stage"], report["done"]
        elif line:
            said.append(line)
        if show:
            show(*stage)

    with tempfile.TemporaryFile() as output:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output}
        # In a session of its own, it can be stopped together with its worker.
        with _started(arguments, _kill_all, cwd=cwd, start_new_session=True, **streams) as process:
            _follow(process, take)
        output.seek(0)
        printed = output.read().decode(errors="replace")
    if process.returncode != 0 and not printed:
        raise Error(_message(said, process.returncode))
    return printed


def parse(printed: str) -> dict[str, Any]:
    """A command's JSON, unless that is an error."""
    document: dict[str, Any] = json.loads(printed)
    if error := document.get("error"):
        raise Error(error["message"], [Diagnostic(**it) for it in error["diagnostics"]])
    return document


def launch(arguments: Sequence[str], command: Sequence[object], check: bool, **where: Any) -> None:
    """Runs a program under `record` or `capture`, and passes its standard error on."""
    if isinstance(command, str | bytes | os.PathLike):
        raise TypeError(f"give the command as a list of words, such as [{command!r}]")
    said: list[str] = []

    def take(line: str | None) -> None:
        if line:
            sys.stderr.write(line)
            if line.startswith((_PREFIX, "error: ")) or (said and line.startswith("  ")):
                said.append(line)

    with _started([*arguments, "--", *map(word, command)], _interrupt, **where) as process:
        _follow(process, take)
    status = process.returncode
    if said and _OWN_FAILURE <= status <= 127:
        raise Error(_message(said, status))
    if check and status != 0:
        raise Error(f"the program ended with the status {status}; pass check=False to go on")


@contextmanager
def _started(
    arguments: Sequence[str],
    stop: Callable[["subprocess.Popen[bytes]"], None],
    env: Mapping[str, str] | None = None,
    **options: Any,
) -> Iterator["subprocess.Popen[bytes]"]:
    environment = _environment.users_own() if env is None else env
    try:
        words = [executable(), *arguments]
        process = subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, **options)
    except OSError as cause:
        raise Error(f"cannot run {executable()}: {cause}") from cause
    try:
        yield process
    except BaseException:
        stop(process)
        raise
    finally:
        process.wait()


def _kill_all(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def _interrupt(process: "subprocess.Popen[bytes]") -> None:
    """In a terminal the program has got the signal already, and in a notebook it has not."""
    for number, patience_s in (signal.SIGINT, _POLL_S), (signal.SIGKILL, _STOP_S):
        try:
            process.wait(patience_s)
        except subprocess.TimeoutExpired:
            process.send_signal(number)


def _follow(process: "subprocess.Popen[bytes]", take: Callable[[str | None], None]) -> None:
    """Gives `take` each line of standard error, and None whenever there is none for a while.

    It ends with the command, although a program's children may keep the pipe open.
    """
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def read() -> None:
        assert process.stderr
        with process.stderr:
            for line in process.stderr:
                lines.put(line.decode(errors="replace"))
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    while True:
        has_ended = process.poll() is not None
        try:
            if (line := lines.get(timeout=_POLL_S)) is None:
                process.wait()
                return
            take(line)
        except queue.Empty:
            if has_ended:
                return
            take(None)


def _message(said: Sequence[str], status: int) -> str:
    text = "".join(line.removeprefix(_PREFIX) for line in said)
    # After a mistake in the flags come lines about the command line's own syntax.
    text = text.removeprefix("error: ").split("\nUsage:")[0].split("\nFor more information")[0]
    return text.strip() or f"the command ended with the status {status}"
