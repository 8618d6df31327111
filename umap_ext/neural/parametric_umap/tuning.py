"""The tuned constants of `ParametricUMAP`, each with what it trades."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    batch_size: int = 256  # more gives steadier gradients, and costs time
    learning_rate: float = 5e-3  # more converges sooner, and risks divergence
    noise: float = 0.3  # more suits unseen rows, and costs the detail among the fitted ones
    epochs: int = 50  # more follows the layout more closely, and costs time
    min_steps: int = 400  # likewise, for few rows
    max_steps: int = 3600  # likewise, for many


MLP = Hyperparameters(noise=0.8, epochs=70)
# The published attention encoders are for a GPU, where a larger batch costs little more.
LARGE = Hyperparameters(batch_size=1024, learning_rate=5e-4, epochs=80, min_steps=300, max_steps=2000)
HYPERPARAMETERS = {
    "default": {
        "mlp": MLP,
        "rnn_attention": Hyperparameters(learning_rate=1e-2),
        "transformer": Hyperparameters(),
    },
    "published": {"mlp": MLP, "rnn_attention": LARGE, "transformer": LARGE},
}
# The inputs of a user's encoder may be ids, which noise would spoil.
CUSTOM_ENCODER = Hyperparameters(learning_rate=2e-3, noise=0.0, epochs=70, min_steps=600)

# Fine-tuning on UMAP's loss, as shares of the warm start's steps and rate.
FINE_TUNING_STEPS = 1 / 6  # more gives a lower loss, and costs time
FINE_TUNING_RATE = 1 / 10  # more lets rows move farther, and loses more of the layout
NEGATIVE_SAMPLES = 31  # for each edge. More gives a steadier repulsion, and costs time
MAP_RADIUS = 5  # expected without a warm start, in the curve's unit. More spreads sooner, less finely

# Unlabelled rows show a network where each class ends. Without them it needs Gaussian noise, as a ridge
# needs its penalty, and the weaker principal directions too. Many rows make up for both.
GAUSSIAN_NOISE = 0.035  # of an edge's length. More overfits less, and costs the detail inside a class
FEW_ROWS = 2048  # beyond this the noise falls. More overfits less, and costs detail on large sets
DIRECTIONS = 256  # more keeps more of a wide row, and costs time and overfitting
DIRECTIONS_FOR_FEW = 768  # likewise, for up to twice `FEW_ROWS` rows of which most have class labels

PCA_SAMPLE = 8192  # rows. More gives truer directions, and costs time
OUTLIER_DISTANCE = 10  # times the median. More centres on more rows, and lets a far one move the centre
# `partial_fit` finds new directions if, by this share, more new rows than old ones are poorly explained.
DRIFT_SHARE = 0.02  # more keeps the map steadier, and misses a small new topic
POORLY_EXPLAINED = 0.7  # of a usual row's explained variance. More notices slighter drift, and moves the map
WARP_NEIGHBORS = 32  # landmarks. More warps a layout more smoothly, and follows each landmark less
