"""Make a backend work harder while its measured recall is too low."""

from collections.abc import Iterable

from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.recall import Recall
from umap_ext.neighbors.tuning import MAX_FURTHER_STEPS, MIN_GAIN, MIN_STEPS, STANDARD_ERRORS
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.warnings import warn

LOW_RECALL = 0.9  # below it there is a warning, unless a target was stated
TOLERANCE = 0.01  # by which a stated target may be missed


def build_first_good(backends: Iterable[Backend], task: Task, watch: Stopwatch, known: int = 0) -> Backend:
    """Build and tune each in turn, until one reaches the goal. One that has `known` rows is extended."""
    for backend in backends:
        with watch.stage("index_creation"):
            backend.extend(task, known) if known else backend.build(task)
        with watch.stage("knn_construction"):
            if isinstance(backend, ExactBackend) or tune(backend, task).at_least >= task.goal:
                break
    return backend


def tune(backend: Backend, task: Task) -> Recall:
    """Return the recall at which the backend stopped."""

    def measure() -> Recall:
        return task.sample.measure(backend.neighbors(task, task.sample.ids))

    steps, before = 0, 0.0
    while (recall := measure()).at_least < task.goal:
        gain, missing = recall.mean - before, task.goal - recall.at_least
        # The default aim is given up once a step gains little, and two more would not reach it.
        if task.target_recall is None and steps >= MIN_STEPS and gain < min(MIN_GAIN, missing / 2):
            if abs(recall.mean - LOW_RECALL) < STANDARD_ERRORS * recall.error and task.enlarge_sample():
                recall = measure()  # which costs less than a step that is not needed
            within_reach = 0 < LOW_RECALL - recall.at_least < MAX_FURTHER_STEPS * gain
            if not within_reach or backend.cost > task.space.exact_cost:
                break
        if not backend.work_harder(task):
            break
        steps, before = steps + 1, recall.mean
    return recall


def warn_of_low_recall(recall: Recall, task: Task, name: str) -> None:
    reached = f"The {name} index reached a recall of {recall.mean:.3f}"
    if task.target_recall is None and recall.at_least < LOW_RECALL:
        warn(
            f"{reached} +/- {recall.error:.3f}, so the neighbours of many rows are only roughly right. "
            "Set target_recall to search harder, or to accept less."
        )
    elif task.target_recall is not None and recall.mean < task.target_recall - TOLERANCE:
        warn(f"{reached}, short of target_recall={task.target_recall}")
