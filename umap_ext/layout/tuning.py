"""The layout's tuned constants, each with what it trades. Lengths are in the curve's unit."""

from typing import NamedTuple

# Forces. Softening is added to squared distances: more steadies near pairs, and blurs neighbourhoods.
ATTRACTION_SOFTENING, REPULSION_SOFTENING = 0.012, 0.02
LONG_RANGE_ATTRACTION = 0.04  # more mends torn clusters, and keeps fewer neighbours
STIFFNESS = 0.2  # of springs on the edges of coarse levels; more keeps bands whole, and blurs neighbourhoods
THIN_DEGREE = 0.5  # over the median; below it the last level keeps its springs, with the same trade

# Adam
BETA1, BETA2 = 0.5, 0.88  # more averages out the sampling noise, and reacts later
EPSILON = 0.06  # more stops separate clusters drifting, and slows vertices under weak forces
LEARNING_RATE_DECAY = 1.7  # an exponent; more refines for longer, and leaves less time to rearrange

# Sampling
POSITIVE_SAMPLES = 8  # edges for each vertex and epoch; more gives less noise, and costs time
SMALL_GRAPH = 10_000  # vertices, below which twice the samples cost next to nothing
LARGE_GRAPH = 30_000  # vertices, from which fewer samples are stored, and negative ones shared, for speed
HIGH_DEGREE = 48  # a mean degree above which epochs and stored samples are added, as each sees fewer edges


class Schedule(NamedTuple):
    """Repulsion is in multiples of UMAP's nominal balance. Under weak repulsion clusters gather."""

    epochs: int
    learning_rate: float
    first_repulsion: float = 0.3
    last_repulsion: float = 0.3


# A low learning rate keeps the initial arrangement, and a high one lets the graph find its own.
KEEP_INIT, REARRANGE, REFINE = Schedule(300, 0.15), Schedule(300, 0.9), Schedule(100, 0.9)
# For 20,000 vertices. More epochs cost time; more repulsion keeps more neighbours, and tears more.
FINAL = Schedule(200, 2.0, 0.8, 2.05)
REPULSION_RAMP = 0.3  # a share of the epochs; more lets clusters gather for longer, and unfold for less

# Coarsening and initialisation
COARSEST_SIZE = 200  # vertices; more keeps more of the data's arrangement, and less of the graph's
MAX_CLUSTER_SIZE = 4  # more gives fewer levels, which is faster, and a rougher start for each
INIT_RADIUS = 4.7  # of the median vertex; more keeps the arrangement, and stretches bands
FLAT_DEGREE = 7.5  # below this mean degree a coarse graph is unrolled; more also unrolls what is not flat
EXPANSION = 2.1  # before the last level; more lets clusters swell without folding, and stretches bands
CLASS_WEIGHT = 3.0  # against the rows' spread; more starts classes further apart, and follows the data less
CLASS_MARGIN = 0.5  # against the usual distance of classes; more parts similar ones, and hides their likeness
MAX_CLASS_SCALE = 3.0  # on the start of unequal classes; more gives small ones room, and empties the map

# Updates. More of each makes more room for new rows, and moves the fitted ones more.
UPDATE_EPOCHS = 200
RATE_PER_EXCESS, USUAL_MAX_RATE = 6.0, 0.13  # factors on the fitted vertices' learning rate
MOVE_PER_ROW, MOVE_PER_SHARE = 0.02, 40.0  # the longest move, for each new row or for their squared share

# AlignedUMAP
ALIGNMENT_STIFFNESS = 2.0  # times alignment_regularisation; more aligns closer, and keeps fewer neighbours
MAX_ALIGNMENT = 1.0  # on alignment_regularisation; more aligns hardly closer, and loses neighbours
ALIGNMENT_PERIOD = 8  # epochs in a slice's turn; more is faster, and follows the other slices later

# transform
START_CANDIDATES = 16  # neighbours tried as a start; more finds the right cluster more often, and costs time
PLACEMENT_STEPS = 8  # more converges further, and costs time

# inverse_transform. More of each gives smoother rows, with less detail.
INVERSE_NEIGHBORS, BANDWIDTH_RANK, INVERSE_RIDGE = 40, 12, 0.05
