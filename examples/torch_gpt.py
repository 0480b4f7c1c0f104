"""``train_gpt``'s training step in PyTorch, for comparing losses and times."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from examples.train_gpt import (
    BETAS,
    DECAY,
    EPSILON,
    HEADS,
    MAX_NORM,
    PEAK_RATE,
    WARM_UP,
    Settings,
    Weights,
)


class Trainer:
    """Holds copies of some weights, and PyTorch's fastest AdamW for them."""

    def __init__(self, s: Settings, weights: Weights) -> None:
        self.s, self.count = s, 0
        self.w = {
            k: torch.tensor(x.numpy()).requires_grad_() for k, x in weights.items()
        }
        groups = [
            {
                "params": [x for x in self.w.values() if x.ndim == n],
                "weight_decay": decay,
            }
            for n, decay in ((2, DECAY), (1, 0))
        ]
        self.optimiser = torch.optim.AdamW(groups, betas=BETAS, eps=EPSILON, fused=True)

    def norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], self.w[name])

    def logits(self, tokens: Tensor) -> Tensor:
        w, p = self.w, self.s.dropout
        x = functional.embedding(tokens, w["tokens"]) + w["positions"]
        for n in range(self.s.layers):
            qkv = self.norm(f"{n}.norm1", x) @ w[f"{n}.qkv"]
            q, k, v = qkv.view(*tokens.shape, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            mixed = mixed.transpose(1, 2).reshape(x.shape)
            x = x + functional.dropout(mixed @ w[f"{n}.out"], p)
            hidden = functional.gelu(self.norm(f"{n}.norm2", x) @ w[f"{n}.up"])
            x = x + functional.dropout(hidden @ w[f"{n}.down"], p)
        return self.norm("norm", x) @ w["tokens"].T

    @torch.enable_grad()
    def step(self, tokens: Tensor) -> Tensor:
        """Train on one batch, and return its loss before that."""
        self.count += 1
        scores = self.logits(tokens[:, :-1])
        loss = functional.cross_entropy(scores.flatten(0, 1), tokens[:, 1:].flatten())
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.w.values(), MAX_NORM)
        falling = (1 + math.cos(math.pi * self.count / self.s.steps)) / 2
        for group in self.optimiser.param_groups:
            group["lr"] = PEAK_RATE * min(self.count / WARM_UP, falling)
        self.optimiser.step()
        return loss.detach()
