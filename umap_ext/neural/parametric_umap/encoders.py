"""The built-in encoders of `ParametricUMAP`, and their sizes."""

import itertools
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from umap_ext.neural.layers.attention import EncoderLayer, MultiHeadAttention


@dataclass(frozen=True)
class Sizes:
    n_layers: int
    width: int  # of a hidden layer, or of a token
    n_tokens: int = 4
    n_heads: int = 2
    feed_forward_width: int = 128
    dense_widths: tuple[int, ...] = ()  # of the layers after the pooling
    dropout: float = 0.0


# The paper gives only the depths and the totals, which these widths meet on 768 columns.
SIZES = {
    "default": {
        "mlp": Sizes(3, 256),
        "rnn_attention": Sizes(1, 64, dense_widths=(256,)),
        "transformer": Sizes(2, 64, dense_widths=(256,)),
    },
    "published": {
        "mlp": Sizes(3, 100),
        "rnn_attention": Sizes(2, 1320, n_heads=8, dense_widths=(1024,)),
        "transformer": Sizes(4, 512, 4, 8, 1024, (1024, 256), dropout=0.05),
    },
}


def build_encoder(name: str, sizes: Sizes, n_inputs: int, n_outputs: int) -> nn.Module:
    if name == "mlp":
        return dense_net([n_inputs, *[sizes.width] * sizes.n_layers], n_outputs, sizes.dropout)
    if sizes.width % sizes.n_heads or (name == "rnn_attention" and sizes.width % 2):
        even = "even and " * (name == "rnn_attention")
        raise ValueError(f"width ({sizes.width}) must be {even}a multiple of n_heads ({sizes.n_heads})")
    d_k = sizes.width // sizes.n_heads
    blocks: list[nn.Module] = [
        EncoderLayer(sizes.width, sizes.n_heads, d_k, d_k, sizes.feed_forward_width)
        if name == "transformer"
        else RecurrentBlock(sizes.width, sizes.n_heads)
        for _ in range(sizes.n_layers)
    ]
    return TokenEncoder(n_inputs, sizes, blocks, n_outputs)


def dense_net(widths: list[int], n_outputs: int, dropout: float = 0.0) -> nn.Sequential:
    """ReLU layers from `widths[0]` through the others, then a linear output."""
    layers: list[nn.Module] = []
    for before, after in itertools.pairwise(widths):
        layers += [nn.Linear(before, after), nn.ReLU(inplace=True)]
        layers += [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(*layers, PreciseLinear(widths[-1], n_outputs))


class PreciseLinear(nn.Linear):
    """Stays in float32 under mixed precision: bfloat16 has too few digits for a position."""

    def forward(self, input: Tensor) -> Tensor:
        kind = input.device.type
        if not (torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)):
            return super().forward(input)
        with torch.autocast(kind, enabled=False):
            return super().forward(input.float())


class TokenEncoder(nn.Module):
    """Project a row to several tokens, pass them through the blocks, average them, and end densely.

    Each token has a projection and a bias of its own, so none needs a position encoding.
    """

    def __init__(self, n_inputs: int, sizes: Sizes, blocks: list[nn.Module], n_outputs: int) -> None:
        super().__init__()
        self.n_tokens = sizes.n_tokens
        self.tokens = nn.Linear(n_inputs, sizes.n_tokens * sizes.width)
        self.blocks = nn.Sequential(*blocks)
        self.head = dense_net([sizes.width, *sizes.dense_widths], n_outputs, sizes.dropout)

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.blocks(self._tokenize(rows)).mean(-2))

    def attention_weights(self, rows: Tensor) -> Tensor:
        """Return (rows, blocks, heads, tokens, tokens)."""
        tokens, weights = self._tokenize(rows), []
        for block in self.blocks:
            assert isinstance(block, EncoderLayer | RecurrentBlock)
            attended = block.recur(tokens) if isinstance(block, RecurrentBlock) else tokens
            weights.append(block.attention.weights(attended))
            tokens = block(tokens)
        return torch.stack(weights, 1)

    def _tokenize(self, rows: Tensor) -> Tensor:
        return self.tokens(rows).unflatten(-1, (self.n_tokens, -1))


class RecurrentBlock(nn.Module):
    """A bidirectional GRU, then self-attention with a residual and a layer norm."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width // 2, batch_first=True, bidirectional=True)
        self.attention = MultiHeadAttention(width, heads, width // heads, width // heads)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.recur(tokens)
        return self.norm(tokens + self.attention(tokens))

    def recur(self, tokens: Tensor) -> Tensor:
        if not tokens.is_cuda:
            return self.gru(tokens)[0]
        with torch.autocast("cuda", enabled=False):  # cuDNN would take float16, whose gradients underflow
            return self.gru(tokens.float())[0]
