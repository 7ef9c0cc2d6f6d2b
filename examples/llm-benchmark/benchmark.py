#!/usr/bin/env python3
"""Tokens a second and joules a token of an LLM's prefill and decode, on NVIDIA and AMD alike."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

import torch
from transformer import HEAD_WIDTH, Transformer

import gpuwhy


class HuggingFaceModel(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        from transformers import AutoModelForCausalLM

        self.model = AutoModelForCausalLM.from_pretrained(name)
        self.vocabulary = self.model.get_input_embeddings().num_embeddings

    def forward(self, tokens: torch.Tensor, state: Any, room: int) -> tuple[torch.Tensor, Any]:
        output = self.model(input_ids=tokens, past_key_values=state, use_cache=True)
        return output.logits[:, -1:].argmax(-1), output.past_key_values


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", help="a Hugging Face name or folder, in place of the built-in model")
    parser.add_argument("--layers", type=positive, default=12, help="of the built-in model")
    parser.add_argument(
        "--heads", type=positive, default=16, help=f"of the built-in model, {HEAD_WIDTH} wide"
    )
    parser.add_argument("--batch", type=positive, default=8, help="sequences at a time")
    parser.add_argument("--prompt", type=positive, default=1024, help="tokens in each prompt")
    parser.add_argument("--generate", type=positive, default=128, help="tokens to decode for each")
    parser.add_argument("--seconds", type=float, default=5, help="repeat each phase for this long")
    parser.add_argument("--gpu", type=int, default=0, help="its index")
    parser.add_argument("--dtype", choices=("float16", "bfloat16", "float32"), help="float16 on a GPU")
    parser.add_argument("--cpu", action="store_true", help="compute on the CPU, only to try the script")
    parser.add_argument("--json", action="store_true", help="print JSON")
    return parser.parse_args()


def load_model(options: argparse.Namespace, device: torch.device) -> torch.nn.Module:
    torch.manual_seed(0)
    model: torch.nn.Module = (
        HuggingFaceModel(options.model)
        if options.model
        else Transformer(options.layers, options.heads * HEAD_WIDTH)
    )
    dtype = options.dtype or ("float32" if options.cpu else "float16")
    return model.to(device, getattr(torch, dtype)).eval()


def finish(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def rewound(state: Any, tokens: int) -> Any:
    """The state as it was before these tokens. Only a Hugging Face cache changes in place."""
    if hasattr(state, "crop"):
        state.crop(-tokens)
    return state


@torch.inference_mode()
def measure_phases(
    gpu: gpuwhy.Monitor, model: torch.nn.Module, options: argparse.Namespace, device: torch.device
) -> list[gpuwhy.Window]:
    prompts = torch.randint(model.vocabulary, (options.batch, options.prompt), device=device)
    room = options.prompt + options.generate
    first_token, prompt_state = model(prompts, None, room)

    def prefill() -> int:
        model(prompts, None, room)
        return int(prompts.numel())

    def decode() -> int:
        token, state = first_token, prompt_state
        for _ in range(options.generate):
            token, state = model(token, state, room)
        rewound(prompt_state, options.generate)
        return int(options.batch * options.generate)

    windows = []
    for phase in (prefill, decode):
        phase()  # to warm up
        # One prefill can be shorter than the sensor resolves, so the window holds many.
        with gpu.measure(phase.__name__) as window:
            while not window.counts or window.duration_s < options.seconds:
                window.count(tokens=phase())
                finish(device)
        windows.append(window)
    return windows


def summary(window: gpuwhy.Window) -> dict[str, Any]:
    tokens, energy = window.counts["tokens"], window.energy
    return {
        "phase": window.name,
        "tokens": int(tokens),
        "seconds": window.duration_s,
        "tokens_per_s": window.rate("tokens"),
        "power_w": window.mean_power_w,
        "j_per_token": window.per("tokens"),
        "j_per_token_uncertainty": energy and energy.uncertainty_j / tokens,
        "too_short": window.too_short,
        "absent": window.energy_absent and window.energy_absent.explanation,
    }


def print_table(gpu: gpuwhy.Monitor, rows: list[dict[str, Any]]) -> None:
    print(f"GPU {gpu.index}: {gpu.name}")
    print(f"{'phase':8} {'tokens':>10} {'tokens/s':>11} {'W':>5}  J/token")
    for row in rows:
        if row["absent"]:
            energy = f"{'-':>5}  unknown: {row['absent']}"
        else:
            energy = (
                f"{row['power_w']:5.0f}  {row['j_per_token']:.3g} +- {row['j_per_token_uncertainty']:.2g}"
            )
        note = "  (too short for the sensor: raise --seconds)" if row["too_short"] else ""
        print(f"{row['phase']:8} {row['tokens']:10,} {row['tokens_per_s']:11,.1f} {energy}{note}")
    if gpu.shared_sensor:
        print("The sensor also covers the GPU's other die or partitions, and their energy is included.")


def main() -> None:
    options = parse_options()
    with gpuwhy.Monitor(options.gpu) as gpu:
        if options.cpu:
            print(
                "The model runs on the CPU, so the energy is only that of the GPU beside it.", file=sys.stderr
            )
        elif not torch.cuda.is_available() or (torch.version.hip is not None) != (gpu.vendor == "amd"):
            sys.exit(f"This PyTorch cannot use the {gpu.name}: install a build for it, or try --cpu.")
        # PyTorch for ROCm calls its devices "cuda" too.
        device = torch.device("cpu") if options.cpu else torch.device("cuda", gpu.vendor_index)
        gpu.synchronize = lambda: finish(device)
        rows = [
            summary(window) for window in measure_phases(gpu, load_model(options, device), options, device)
        ]
    if options.json:
        print(json.dumps({"gpu": gpu.name, "shared_sensor": gpu.shared_sensor, "phases": rows}, indent=2))
    else:
        print_table(gpu, rows)


if __name__ == "__main__":
    try:
        main()
    except gpuwhy.Error as error:
        sys.exit(f"gpuwhy: {error}")
