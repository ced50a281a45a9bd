"""Decodes with llm.py's model under CUDA graphs, and prints the tokens: decode.py compiled|by_hand."""

import sys
from typing import Any

import torch
from llm import load
from transformers import StaticCache

STEPS = 200


def compiled(step: Any) -> Any:
    return torch.compile(step, mode="reduce-overhead", fullgraph=True)


def by_hand(step: Any) -> Any:
    graph, outputs = torch.cuda.CUDAGraph(), list[Any]()

    def replay(*inputs: Any) -> Any:
        if not outputs:
            with torch.cuda.graph(graph):
                outputs.append(step(*inputs))
        graph.replay()
        return outputs[0]

    return replay


def main() -> None:
    model, prompt = load()
    length = prompt.shape[1]
    cache = StaticCache(config=model.eval().config, max_cache_len=length + STEPS + 1)
    places = torch.arange(length + STEPS + 1, device="cuda")

    def step(tokens: Any, positions: Any) -> Any:
        mask = (places <= positions[:, None])[None, None]
        output = model(
            tokens,
            attention_mask=mask,
            position_ids=positions[None],
            cache_position=positions,
            past_key_values=cache,
        )
        return output.logits[:, -1:].argmax(-1)

    token, position = step(prompt, places[:length]), places[length : length + 1].clone()
    decode, tokens = step, []
    for _ in range(STEPS):
        token.copy_(decode(token, position))
        tokens.append(token.item())
        position += 1
        if decode is step:
            decode = {"compiled": compiled, "by_hand": by_hand}[sys.argv[1]](step)
    print(tokens)


# With cuDNN's attention, two runs of this program may give different tokens.
torch.backends.cuda.enable_cudnn_sdp(False)
with torch.no_grad():
    main()
