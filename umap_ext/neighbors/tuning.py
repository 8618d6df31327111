"""The tuned constants of the neighbour search, each with what it trades.

Costs are fixed numbers, so that no clock decides a result.
"""

# Exact search is chosen up to these numbers of multiplications: more is exact on larger data, and slower.
EXACT_DENSE, EXACT_SPARSE, EXACT_FUNCTION = 2.5e9, 2e12, 2e10
EXACT_AS_FALLBACK, EXACT_FOR_A_TARGET = 1e11, 2e13  # once an index has missed the default or a stated recall

# Autotuning, without a target_recall
STANDARD_ERRORS = 1.5  # by which measured recall must clear a goal: more misses it less often, with more work
MIN_STEPS = 4  # before a small gain may end it: more gets past a slow start, and costs time on noise
MIN_GAIN = 0.025  # of recall in a step: more stops sooner on hard data, at a lower recall
MAX_FURTHER_STEPS = 12  # that it may take to avoid the warning of low recall: more warns less, and is slower

# The second search. A budget is a multiple of the cost of the first search.
OUTLIER_QUANTILE = 0.95  # queries above it are searched again: more is faster, and serves odd queries worse
FIRST_BUDGET = 0.003  # for the first batch of outliers: more notices smaller minorities, and slows every fit
RECALL_BUDGET = 0.02  # for a batch while recall is low: more mends larger minorities, and slows hard data
CLUSTER_BUDGET = 8  # for a batch of rows that all missed their cluster: more leaves fewer, and is slower
TOTAL_BUDGET = 2  # more mends more where most lists are poor, and takes longer there
MIN_SEARCH_COST = 2.5  # of a row's second search over its first: more makes the batches smaller
# Multiples of the allowed misses from which a row, a query and a batch count as poorly served.
POOR_ROW, POOR_QUERY, POOR_BATCH = 5, 3, 2  # more is faster, and leaves worse lists
MAX_EXACT_QUERY_COST = 256  # in ordinary queries: more serves odd queries on larger data, and slows them

# The partition index. A cost is in byte products for one query.
PROJECTED_WIDTHS = (128, 512)  # tried in turn: wider keeps more neighbours, and scans slower
MIN_KEPT_VARIANCE = 0.8  # of a projection worth a trial: more saves failed trials, and forgoes good ones
RECONSTRUCTION_WEIGHT = 0.5  # of a row's projection error in its distances: more hides rows with much detail
KMEANS_BRANCHES = 64  # of a split: more gives rounder cells, and a slower build
KMEANS_ITERATIONS = 2  # after the splits: more gives fewer probes, and a slower build
QUANTIZER_REACH = 128  # centroids ranked around a row's own: more finds farther cells, and ranks slower
MIN_NPROBE, MAX_NPROBE = 4, 32  # more finds more in the first round, at a higher cost for every row
SAMPLED_NEIGHBORS = 32  # whose neighbours' cells are counted: more chooses better cells, and slower
REVERSE_NEIGHBORS = 8  # kept for a row: more raises recall on noisy data, and slows re-ranking
QUERY_ROUND = [4, 4]  # nprobe and least count if the rows needed no round: more probes give recall for time
PROBE_COST, ROW_COST, ROUND_COST = 20_000, 24, 400_000  # measured overheads: more gives fewer, larger rounds
ROUND_BUDGET = 1_300_000  # more needs fewer rounds, each of which chooses its cells less well
MAX_EXHAUSTIVE_COST = 15_000_000  # about NN-descent's: more gives full recall on larger noisy data, slowly

# Faiss
MIN_EF_CONSTRUCTION, MAX_EF_CONSTRUCTION = 20, 64  # more links clusters better, and builds slower
SMALL_STEP, LARGE_STEP = 1.3, 2.0  # of a setting near and far from the goal: more is quicker, and overshoots
TRAINING_ROWS, TRAINING_ROWS_PER_LIST = 8192, 32  # more gives better codebooks, and trains slower
IVF_ITERATIONS, PQ_ITERATIONS = 4, 6  # of k-means: more gives better centroids, and trains slower

# Queries of an NN-descent graph
GRAPH_DEGREE = 15  # reverse links of a row, with twice as many forward: more gives recall for time
EXPANDED_AT_ONCE = 4  # rows of the beam in a step: fewer takes more steps, and more measures more rows

# Shards on Dask
BORDER_SHARE = 1 / 8  # of the allowed misses that may lie in other shards: more is faster, at a lower recall
FREE_PROBES = 0.25  # of other shards for a row, always made: more hides borders better, and is slower
SHARD_ROW_COST = 2e6  # of a row's first search, as in `Backend.cost`: more searches more outliers exactly

# The search on a GPU
GPU_MAX_EXHAUSTIVE = 200_000  # rows: more gives full recall on larger data, in quadratic time
GPU_CELL_SIZE = 4096  # more keeps the GPU busier, and scans more rows
GPU_MIN_NPROBE, GPU_MIN_RECALL = 8, 0.98  # more serves the worst rows better, and scans more cells
GPU_ITERATIONS, GPU_TRAINING_ROWS_PER_CELL = 6, 64  # of k-means: more gives rounder cells, and builds slower

# Novelty
MAX_NOVELTY_SHIFT = 1.25  # more finds unseen classes beside stray rows, and misreads tight or loose clusters
