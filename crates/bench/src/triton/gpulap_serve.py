"""Answers gpulap's requests, one line of JSON each, until its input is closed."""

import importlib
import json
import os
import sys
import tempfile
import traceback
from typing import Any

import gpulap_compile
import gpulap_emit


def describe(error: BaseException) -> str:
    """What went wrong, with the last line of the user's code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename in gpulap_compile.LOADED]
    if isinstance(error, gpulap_compile.Refusal):
        return str(error)
    place = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
    # Triton wraps the error of a function that the kernel calls in one for each call.
    while error.__cause__ and hasattr(error.__cause__, "src"):
        error = error.__cause__
    return place + "".join(traceback.format_exception_only(type(error), error)).strip()


def answer(request: dict[str, Any], folder: str) -> dict[str, Any]:
    try:
        if request["action"] == "emit":
            return {"result": gpulap_emit.emit(request["captured"], request["groups"])}
        try:
            importlib.import_module("triton")
        except ImportError as error:
            return {"missing": f"cannot import Triton ({error})"}
        return {"result": gpulap_compile.compile_kernel(request, folder)}
    except (Exception, SystemExit) as error:  # noqa: BLE001 (the user's code may raise anything)
        return {"error": describe(error)}


def serve() -> None:
    # What the user's code prints must not mix with the answers, nor may it read the requests.
    requests = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.argv = [""]
    try:
        with tempfile.TemporaryDirectory(prefix="gpulap-triton-") as folder:
            for line in requests:
                reply = json.dumps(answer(json.loads(line), folder))
                print(f"\ngpulap:{reply}", file=answers, flush=True)
    except (KeyboardInterrupt, BrokenPipeError):
        # gpulap has been interrupted, and says so itself.
        pass
