"""The tuned constants of supervised graphs and of set operations, each with what it trades."""

# Label penalties, at a target_weight of 0.5.
EDGE_PENALTY = 5.0  # an edge between classes is scaled by exp(-this). More parts them, right or wrong
DISTANCE_PENALTY = 8.0  # sigmas added to the distance to another class. More parts them, and loses neighbours
SEARCH_SHARE = 0.3  # with this share of neighbours in other classes, a row searches its own. Less is slower
SEARCH_CONFIDENCE = 0.5  # that search finds rows this confident. Less finds nearer rows, and more wrong ones

# Label propagation.
PROPAGATION_NEIGHBORS = 15  # more smooths out wrong labels, and small classes too
PROPAGATION_STEPS = (4, 24)  # the fewest and the most. More reaches rows far from any label, and costs time

# Kernel ridge regression.
RIDGE_ALPHA = 0.1  # more resists wrong labels, and misses faint directions
KERNEL_GAMMA = 1.5  # over the median squared distance. More fits finer borders, and needs more labels
MAX_CENTRES = 4096  # rows that a ridge learns from, or a class search scans. More is better, at cubic cost
CENTRE_BUDGET = 4e10  # multiplications, beyond which there are fewer centres. More is better and slower
CENTRES_PER_CLASS = 8  # the fewest that a ridge learns a class from. More leaves more fits without a ridge
HARD_MARGIN = 0.5  # rows that a small ridge gets right by less become centres. More is better and slower

# The classifier that blends the two.
VALIDATION_ROWS = 1024  # more steadies the blend's weights, and leaves fewer centres for hard rows
FOLDS = 4  # to cross-validate propagation. More hides fewer labels at once, and costs time
FOLD_LABELS = 500  # no further fold is run once so many labels are validated. More is steadier and slower
FOLD_BUDGET = 2_000_000  # nor beyond so many rows in all folds. Likewise
SHORTCUT_LEVELS = (0.7, 0.8, 0.9, 0.97)  # propagated probabilities from which the ridge may be skipped
SHORTCUT_ERRORS = 0.002  # the share of predictions that skipping it may change. More is faster
FULL_KAPPA = 0.3  # Cohen's kappa for full confidence. More spreads noisy labels less, and weak ones too
FULL_MARGINS = (0.1, 0.8)  # for full confidence, by ridge and by propagation. More leaves more rows unmoved
TIE_CONFIDENCE = 0.5  # of a prediction with no margin. More gives tighter clusters, with more wrong rows
DENSITY_RAMP = (0.25, 0.5)  # label density for no and full confidence. More spares classes without labels

# The test that the rows predict the labels. Effect sizes are Cohen's d; at 0.75, accuracy is 65%.
SIGNIFICANT_Z = 3.0  # standard errors to show an effect. More is fooled less, and needs more labels
ONE_CLASS_Z = 5.0  # likewise for the best of many classes
EQUIVALENT_Z = 2.0  # and to rule an effect out. More keeps more weak classes, and more random ones
FULL_EFFECT = 0.75  # gives the labels their full weight. More follows weak labels less
EQUIVALENT_EFFECT = 1.0  # classes surely nearer than this merge. More merges random splits, and weak ones
TEST_ROWS = 1024  # for each class, and for the test's ridge. More finds weaker effects, and costs time
TEST_BUDGET = 5e8  # multiplications in that ridge, which leave fewer rows if they are wide. Likewise
SUSPECT_SHARE = 16  # a class in doubt gives it so many times more rows. More leaves fewer to compare with
WALK_STEPS = 32  # of a random walk to a labelled row. More reaches rarer labels, and costs time

# Numeric targets.
MISSING_PENALTY = 1.0  # on the edges of a row without a target. More orders the rest, but sets it apart
MAX_STEP = 0.05  # the ranked distance to the next target. More orders a cluster better, but may split it
EDGES_PER_STEP = 19  # a row keeps one such step each way for this many edges. Likewise
TARGET_GRAPH_POWER = 6  # edges between near targets get target_weight ** this. Less blurs the clusters sooner

# Set operations.
UNSHARED_WEIGHT = 0.1  # of an edge of one graph alone, in an intersection. More makes that more like a union
