"""Multi-head self-attention and the encoder layer. Tokens have the shape (..., tokens, width)."""

import torch
from torch import Tensor, nn

WEIGHTS_AT_ONCE = 2**22  # for each sequence


class MultiHeadAttention(nn.Module):
    """`d_k` and `d_v` are the widths of one head. W^O maps to `out_width`, by default `width`."""

    def __init__(self, width: int, heads: int, d_k: int, d_v: int, out_width: int | None = None) -> None:
        super().__init__()
        self.heads, self.scale = heads, d_k**-0.5
        self.query = nn.Linear(width, heads * d_k)
        self.key = nn.Linear(width, heads * d_k)
        self.value = nn.Linear(width, heads * d_v)
        self.output = nn.Linear(heads * d_v, out_width or width)

    def forward(self, tokens: Tensor) -> Tensor:
        """Long sequences are taken a block of queries at a time, so that memory is linear in their length."""
        keys, values = self.keys(tokens), self._by_head(self.value(tokens))
        block = max(WEIGHTS_AT_ONCE // (self.heads * tokens.shape[-2]), 1)
        mixed = [
            self.output((self.weights_on(keys, queries) @ values).transpose(-3, -2).flatten(-2))
            for queries in tokens.split(block, dim=-2)
        ]
        return mixed[0] if len(mixed) == 1 else torch.cat(mixed, dim=-2)

    def weights(self, tokens: Tensor) -> Tensor:
        """Return the attention of each token to every token: (..., heads, tokens, tokens)."""
        return self.weights_on(self.keys(tokens), tokens)

    def keys(self, tokens: Tensor) -> Tensor:
        return self._by_head(self.key(tokens))

    def weights_on(self, keys: Tensor, queries: Tensor) -> Tensor:
        """As `weights`, for keys that were computed once and only the tokens `queries`."""
        return (self._by_head(self.query(queries) * self.scale) @ keys.transpose(-2, -1)).softmax(-1)

    def _by_head(self, projected: Tensor) -> Tensor:
        return projected.unflatten(-1, (self.heads, -1)).transpose(-3, -2)


class EncoderLayer(nn.Module):
    """Attention, then a ReLU feed-forward net, each with a residual and a layer norm after it.

    With `out_width`, the last part maps to that width and has neither. With `d_ff=None` there is
    no feed-forward net, so the last part is the attention.
    """

    def __init__(
        self, width: int, heads: int, d_k: int, d_v: int, d_ff: int | None, out_width: int | None = None
    ) -> None:
        super().__init__()
        attention_is_last = d_ff is None and out_width is not None
        self.attention = MultiHeadAttention(width, heads, d_k, d_v, out_width if attention_is_last else None)
        self.attention_norm = None if attention_is_last else nn.LayerNorm(width)
        self.feed_forward: nn.Sequential | None = None
        self.feed_forward_norm: nn.Module | None = None
        if d_ff is not None:
            self.feed_forward = nn.Sequential(
                nn.Linear(width, d_ff), nn.ReLU(inplace=True), nn.Linear(d_ff, out_width or width)
            )
            self.feed_forward_norm = None if out_width else nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        for part, norm in (self.attention, self.attention_norm), (self.feed_forward, self.feed_forward_norm):
            if part is not None:
                tokens = part(tokens) if norm is None else norm(tokens + part(tokens))
        return tokens
