"""GPT-2's forward pass, with random weights, in f16 on 128 tokens. Prints JSON."""

import argparse
import contextlib
import json
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch_kernels
import transformers

PASSES = 20
# Many short turns, as a shared host changes speed within seconds. Each outlasts a flush period.
LAPS = 20
TURN_PASSES = 10


def load() -> Callable[[int], None]:
    torch.manual_seed(0)
    with torch.device("cuda"):
        config = transformers.GPT2Config()
        model = transformers.GPT2LMHeadModel(config).half().eval()
        tokens = torch.randint(config.vocab_size, (1, 128))

    def forward(passes: int) -> None:
        with torch.no_grad():
            for _ in range(passes):
                model(tokens)
        torch.cuda.synchronize()

    return forward


def take_turns(forward: Callable[[int], None], baton: Path, place: int, places: int) -> list[float]:
    """Milliseconds a pass. The file grows by a byte a turn, and is removed if a process fails."""
    times = []
    # The first and last rounds are not timed, as other processes are loading or exiting then.
    for lap in range(LAPS + 2):
        while baton.stat().st_size != lap * places + place:
            time.sleep(0.005)
        if 0 < lap <= LAPS:
            forward(1)
            start = time.perf_counter()
            forward(TURN_PASSES)
            times.append((time.perf_counter() - start) * 1e3 / TURN_PASSES)
        with baton.open("ab") as file:
            file.write(b".")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="store_true", help="run under torch.profiler")
    parser.add_argument("--turns", nargs=3, metavar=("FILE", "PLACE", "PLACES"))
    options = parser.parse_args()
    times = []
    with torch_kernels.profiler() if options.profile else contextlib.nullcontext() as profile:
        forward = load()
        forward(5 * PASSES if options.turns is None else PASSES)
        if options.turns:
            baton, place, places = options.turns
            times = take_turns(forward, Path(baton), int(place), int(places))
    kernels = torch_kernels.kernels(profile) if options.profile and not options.turns else {}
    print(json.dumps({"pass_ms": times, "kernels": kernels}))


main()
