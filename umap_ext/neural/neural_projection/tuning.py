"""The tuned constants of `NeuralProjection`, each with what it trades. Published values are not here."""

ANCHORS = 16  # more gives a wider choice of positions, and costs time by its square
SPACING_NEIGHBOR = 4  # whose distance on the map is a row's spacing. More is smoother, and less exact
MAX_RADIUS = 2.5  # in median spacings. More lets rows spread where the map is sparse, and into its gaps
LOSS_SCALE = 0.25  # of the Cauchy loss, in spacings. More lowers the large errors, and raises the median one
ANCHORED_TRAINING = 20, 128, 1e-2  # epochs, batch size and rate. More epochs fit closer, and cost time
WEIGHT_DECAY = 0.1  # of the anchored network. More keeps it nearer its fixed rule
ROWS_IN_EPOCH = 2048  # more trains the anchored network longer, and costs time
TRAINING_ROWS = 32_768  # at most. More shows it more cases, and costs memory
WARM_UP_EPOCHS = 2  # of a PAT. More guards against collapse, and leaves less training at the full rate
SCALING_MARGIN = 0.1  # in mean log distance. More scales columns less often by chance, and misses small gains
