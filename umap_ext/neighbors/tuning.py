"""Make a backend work harder while its measured recall is too low."""

from collections.abc import Iterable

from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.recall import Recall
from umap_ext.runtime.progress import Stopwatch

CONFIDENCE = 1.5  # standard errors by which the estimate must clear the goal
# Without a stated target, work stops once a step gains this little and two more would not reach the goal.
SMALL_GAIN = 0.025
FEWEST_STEPS = 4


def shortfall(recall: Recall, task: Task) -> float:
    return task.goal - (recall.mean - CONFIDENCE * recall.error)


def build_first_good(backends: Iterable[Backend], task: Task, watch: Stopwatch, known: int = 0) -> Backend:
    """Build and tune each in turn, until one reaches the goal. One that has `known` rows is extended."""
    for backend in backends:
        with watch.stage("index_creation"):
            backend.extend(task, known) if known else backend.build(task)
        with watch.stage("knn_construction"):
            if isinstance(backend, ExactBackend) or shortfall(tune(backend, task), task) <= 0:
                break
    return backend


def tune(backend: Backend, task: Task) -> Recall:
    """Return the recall at which the backend stopped."""
    steps, before = 0, 0.0
    while True:
        recall = task.sample.measure(backend.neighbors(task, task.sample.ids))
        gain, missing = recall.mean - before, shortfall(recall, task)
        stalled = task.target_recall is None and steps >= FEWEST_STEPS and gain < min(SMALL_GAIN, missing / 2)
        if missing <= 0 or stalled or not backend.work_harder(task):
            return recall
        steps, before = steps + 1, recall.mean
