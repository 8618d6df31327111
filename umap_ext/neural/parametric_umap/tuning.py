"""How long and how fast each encoder of `ParametricUMAP` trains by default."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    """The warm start copies the layout. A fit makes about `passes` passes over the rows, within limits."""

    batch_size: int
    learning_rate: float
    passes: int
    fewest_steps: int
    most_steps: int
    noise: float = 0.8

    def batch_for(self, count: int) -> int:
        return max(min(self.batch_size, count), 2)

    def steps_for(self, count: int, blurred: bool) -> int:
        fewest = self.fewest_steps * (2 if blurred else 1)
        return min(max(self.passes * count // self.batch_for(count), fewest), self.most_steps)


MLP = Plan(256, 5e-3, 70, 400, 3600)
PLANS = {
    "default": {
        "mlp": MLP,
        "rnn_attention": Plan(256, 1e-2, 50, 400, 3600, noise=0.3),
        "transformer": Plan(256, 5e-3, 50, 400, 3600, noise=0.3),
    },
    # The large networks are for a GPU, where a larger batch costs little more.
    "published": {
        "mlp": MLP,
        "rnn_attention": Plan(1024, 5e-4, 80, 300, 2000, noise=0.3),
        "transformer": Plan(1024, 5e-4, 80, 300, 2000, noise=0.3),
    },
}
OWN_MODULE = Plan(256, 2e-3, 70, 600, 3600, noise=0.0)  # its inputs may be ids, which noise would spoil
LATER_SHARE = 1 / 6  # of the warm start's steps, for UMAP's loss
LATER_RATE = 1 / 10  # of the learning rate, once the network is roughly right
GUIDED_RATE = 1 / 40  # the graph does not hold the spacing that the layout gave the classes
