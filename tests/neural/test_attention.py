import pytest
import torch
from torch import nn

from umap_ext.neural.layers import attention
from umap_ext.neural.layers.attention import EncoderLayer, MultiHeadAttention

TOKENS = torch.randn(2, 9, 12, generator=torch.Generator().manual_seed(0))


def test_the_layer_and_its_weights_equal_torchs():
    ours, theirs = EncoderLayer(12, 3, 4, 4, 20), nn.TransformerEncoderLayer(12, 3, 20, 0, batch_first=True)
    parts = ours.attention.query, ours.attention.key, ours.attention.value
    theirs.self_attn.in_proj_weight.data = torch.cat([part.weight for part in parts])
    theirs.self_attn.in_proj_bias.data = torch.cat([part.bias for part in parts])
    theirs.self_attn.out_proj = ours.attention.output
    theirs.linear1, _, theirs.linear2 = ours.feed_forward
    torch.testing.assert_close(ours(TOKENS), theirs(TOKENS))
    weights = theirs.self_attn(TOKENS, TOKENS, TOKENS, average_attn_weights=False)[1]
    chosen = ours.attention.weights_on(ours.attention.keys(TOKENS), TOKENS[:, [7, 2]])
    torch.testing.assert_close(chosen, weights[:, :, [7, 2]])


def test_blocks_of_queries_change_nothing(monkeypatch):
    layer = MultiHeadAttention(12, 2, 5, 7)
    whole = layer(TOKENS[0])
    monkeypatch.setattr(attention, "WEIGHTS_AT_ONCE", 40)
    torch.testing.assert_close(layer(TOKENS[0]), whole)


@pytest.mark.parametrize("d_ff", [20, None])
def test_a_last_layer_maps_to_the_output_without_a_norm(d_ff):
    layer = EncoderLayer(12, 2, 5, 7, d_ff, out_width=2)
    inner = layer.attention(TOKENS)
    expected = layer.feed_forward(layer.attention_norm(TOKENS + inner)) if d_ff else inner
    assert expected.shape == (2, 9, 2)
    torch.testing.assert_close(layer(TOKENS), expected)
