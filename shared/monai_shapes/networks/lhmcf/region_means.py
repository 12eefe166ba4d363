"""The foreground and background means c₁ and c₂, and their memory from stage to stage."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BACKGROUND_MOMENTUM = 0.9  # η
HEADS = 3


class Memory(NamedTuple):
    """What a stage remembers: foreground `tokens` `(B, S, N, D)` and the `background` mean `(B, S, D)`."""

    tokens: Tensor
    background: Tensor


def unit(vectors: Tensor) -> Tensor:
    """The paper's Norm."""
    return F.normalize(vectors, dim=-1)


def token_weights(tokens: Tensor, mean: Tensor) -> Tensor:
    """Softmax(M + c·c₁) over tokens `(..., N, D)`, for a mean `(..., 1, D)`: `(..., N, 1)`.

    M masks the tokens whose likeness to the mean is not above halfway from the least to the average.
    """
    likeness = tokens @ mean.transpose(-1, -2)
    threshold = (likeness.amin(-2, keepdim=True) + likeness.mean(-2, keepdim=True)) / 2
    # Equal tokens would all be masked, so the best always stays.
    kept = (likeness > threshold) | (likeness >= likeness.amax(-2, keepdim=True))
    return likeness.masked_fill(~kept, -torch.inf).softmax(-2)


class WideAttention(nn.Module):
    """Self-attention over `(..., N, D)` in which every head has the full width D."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.expand = nn.Linear(features, 3 * HEADS * features, bias=False)
        self.merge = nn.Linear(HEADS * features, features)

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.expand(tokens.flatten(0, -3)).unflatten(-1, (3 * HEADS, -1)).transpose(1, 2)
        attended = F.scaled_dot_product_attention(*heads.chunk(3, dim=1))
        return self.merge(torch.cat(attended.unbind(1), dim=-1)).reshape(tokens.shape)


class MeanEvolution(nn.Module):
    """One stage's momentum-based feature evolution (MFE), its gate, and the background's moving average."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.attention = WideAttention(features)
        self.perceptron = nn.Sequential(
            nn.Linear(features, 2 * features), nn.ReLU(), nn.Linear(2 * features, features)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(features) for _ in range(3))
        self.latent_gate = nn.Parameter(torch.zeros(()))

    @property
    def gate(self) -> Tensor:
        return self.latent_gate.sigmoid()

    def evolve_tokens(self, tokens: Tensor, mean: Tensor) -> Tensor:
        tokens = self.norms[0](token_weights(tokens, mean) * mean + tokens)
        tokens = self.norms[1](self.attention(tokens) + tokens)
        return self.norms[2](self.perceptron(tokens) + tokens)

    def forward(
        self, foreground: Tensor, background: Tensor, memory: Memory
    ) -> tuple[Tensor, Tensor, Memory]:
        """Coarse means `(B, S, D)` to the means that enter the force, and the next stage's memory."""
        tokens = self.evolve_tokens(memory.tokens, foreground.unsqueeze(-2))
        # Layer norm leaves tokens √D long, which would drown the coarse mean whatever the gate.
        refined = unit(tokens.mean(-2))
        foreground = unit(self.gate * refined + (1 - self.gate) * foreground)
        background = unit(BACKGROUND_MOMENTUM * memory.background + (1 - BACKGROUND_MOMENTUM) * background)
        return foreground, background, Memory(tokens, background)
