"""Make a backend work harder while its measured recall is too low."""

from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.recall import Recall

CONFIDENCE = 1.5  # standard errors by which the estimate must clear the goal
# Without a stated target, stop once this many steps together have gained less than this.
PATIENCE, WORTHWHILE_GAIN = 2, 0.025


def reaches(recall: Recall, task: Task) -> bool:
    return recall.mean - CONFIDENCE * recall.error >= task.goal


def tune(backend: Backend, task: Task) -> Recall:
    """Return the recall at which the backend stopped."""
    history: list[float] = []
    while True:
        recall = task.sample.measure(backend.neighbors(task, task.sample.ids))
        history.append(recall.mean)
        stalled = len(history) > PATIENCE + 1 and history[-1] - history[-1 - PATIENCE] < WORTHWHILE_GAIN
        if reaches(recall, task) or (stalled and task.target_recall is None) or not backend.work_harder(task):
            return recall
