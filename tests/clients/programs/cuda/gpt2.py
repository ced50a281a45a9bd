"""GPT-2's forward pass, with random weights, in f16 on 128 tokens. Prints JSON."""

import argparse
import contextlib
import json
import time
from collections.abc import Callable

import torch
import torch_kernels
import transformers
import turns

PASSES = 20
TURNS = 10
# So many passes outlast a profiler's flushing period.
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


def time_turns(forward: Callable[[int], None]) -> list[float]:
    """Returns the milliseconds of a pass in each turn."""
    times = []
    for _ in turns.take(TURNS):
        # This gives a profiler the records to work on that it has in a long run.
        forward(TURN_PASSES)
        start = time.perf_counter()
        forward(TURN_PASSES)
        times.append((time.perf_counter() - start) * 1e3 / TURN_PASSES)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", action="store_true", help="run under torch.profiler")
    options = parser.parse_args()
    times = []
    with torch_kernels.profiler() if options.profile else contextlib.nullcontext() as profile:
        forward = load()
        forward(PASSES if turns.PATH else 5 * PASSES)
        if turns.PATH:
            times = time_turns(forward)
    kernels = torch_kernels.kernels(profile) if options.profile and not turns.PATH else {}
    print(json.dumps({"pass_ms": times, "kernels": kernels}))


main()
