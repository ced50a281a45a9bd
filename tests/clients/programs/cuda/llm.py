"""A Llama-shaped model with random weights: llm.py eager|compiled|graphs|train [--profile].

With --profile it prints, as JSON, the GPU time that torch.profiler finds under some functions.
"""

import inspect
import json
import sys
import tempfile
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.models.llama import modeling_llama

STEPS = 8
LAYERS = [modeling_llama.LlamaAttention, modeling_llama.LlamaMLP, modeling_llama.LlamaRMSNorm]


def load() -> tuple[Any, Any]:
    torch.manual_seed(0)
    config = LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=4,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=32000,
    )
    with torch.device("cuda"):
        return LlamaForCausalLM(config).bfloat16(), torch.randint(0, 32000, (1, 256))


def eager(model: Any, tokens: Any) -> None:
    model.eval().generate(
        tokens, max_new_tokens=STEPS, min_new_tokens=STEPS, do_sample=False, pad_token_id=0
    )


def compiled(model: Any, tokens: Any) -> None:
    fused = torch.compile(model.eval(), options={"triton.autotune_pointwise": False})
    for _ in range(STEPS):
        fused(tokens, use_cache=False)


def graphs(model: Any, tokens: Any) -> None:
    # With a whole mask, the model does not read values back to decide on one.
    mask = torch.ones(1, 1, 256, 256, dtype=torch.bool, device="cuda").tril()
    model.eval()(tokens, attention_mask=mask, use_cache=False)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model(tokens, attention_mask=mask, use_cache=False)
    for _ in range(STEPS):
        graph.replay()


def train(model: Any, tokens: Any) -> None:
    with torch.enable_grad():
        for _ in range(2):
            model(tokens, labels=tokens).loss.backward()


def time_by_function(events: list[dict[str, Any]]) -> dict[str, int]:
    """Nanoseconds of the kernels that were launched inside each layer's `forward`."""
    calls = [it for it in events if it.get("cat") in ("cuda_runtime", "cuda_driver")]
    launched_at = {call["args"]["correlation"]: call["ts"] for call in calls}
    kernels = [it for it in events if it.get("cat") == "kernel"]
    totals = {}
    for layer in LAYERS:
        line = inspect.unwrap(layer.forward).__code__.co_firstlineno
        name = f"modeling_llama.py({line}): forward"
        spans = [it for it in events if it.get("name", "").endswith(name)]
        inside = (
            kernel["dur"]
            for kernel in kernels
            for at in [launched_at[kernel["args"]["correlation"]]]
            if any(span["ts"] <= at < span["ts"] + span["dur"] for span in spans)
        )
        totals[f"{layer.__name__}.forward"] = round(1000 * sum(inside))
    return totals


def run() -> None:
    ways = {way.__name__: way for way in (eager, compiled, graphs, train)}
    with torch.no_grad():
        ways[sys.argv[1]](*load())
    torch.cuda.synchronize()


def profile() -> None:
    with torch.profiler.profile(with_stack=True) as profiler:
        run()
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profiler.export_chrome_trace(file.name)
        with open(file.name, encoding="utf-8") as trace:
            print(json.dumps(time_by_function(json.load(trace)["traceEvents"])))


if __name__ == "__main__":
    profile() if "--profile" in sys.argv else run()
