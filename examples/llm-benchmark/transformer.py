"""A decoder in the manner of Llama with random weights: it does a real model's work and needs no download."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY = 32000
HEAD_WIDTH = 64


def normalized(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6).to(x.dtype)


def rotated(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat((first * cos - second * sin, first * sin + second * cos), dim=-1)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.gate_and_up = nn.Linear(width, 6 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)

    def forward(self, x: Tensor, rotation: tuple[Tensor, Tensor], cache: Tensor, start: int) -> Tensor:
        batch, length, _ = x.shape
        query, key, value = (
            self.qkv(normalized(x)).view(batch, length, 3, -1, HEAD_WIDTH).permute(2, 0, 3, 1, 4)
        )
        end = start + length
        cache[0, :, :, start:end] = rotated(key, *rotation)
        cache[1, :, :, start:end] = value
        keys, values = cache[:, :, :, :end]
        seen = functional.scaled_dot_product_attention(
            rotated(query, *rotation), keys, values, is_causal=start == 0
        )
        x = x + self.out(seen.transpose(1, 2).flatten(2))
        gate, up = self.gate_and_up(normalized(x)).chunk(2, dim=-1)
        return x + self.down(functional.silu(gate) * up)


class Transformer(nn.Module):
    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.vocabulary = VOCABULARY
        self.embedding = nn.Embedding(VOCABULARY, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.head = nn.Linear(width, VOCABULARY, bias=False)

    def forward(
        self, tokens: Tensor, state: tuple[Tensor, int] | None, room: int
    ) -> tuple[Tensor, tuple[Tensor, int]]:
        """Takes a prompt and no state, or one token and the state that came with it. Gives the next token."""
        x = self.embedding(tokens)
        batch, length, width = x.shape
        shape = len(self.blocks), 2, batch, width // HEAD_WIDTH, room, HEAD_WIDTH
        caches, start = state or (x.new_empty(shape), 0)
        frequencies = 10000 ** -(torch.arange(0, HEAD_WIDTH, 2, device=x.device) / HEAD_WIDTH)
        angles = torch.arange(start, start + length, device=x.device)[:, None] * frequencies
        rotation = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        for block, cache in zip(self.blocks, caches):
            x = block(x, rotation, cache, start)
        return self.head(normalized(x[:, -1:])).argmax(-1), (caches, start + length)
