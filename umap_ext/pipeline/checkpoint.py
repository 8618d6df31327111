"""Keep each finished stage of a fit in a folder, so that a fit which is killed can go on."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from umap_ext.data.blocks import Chunked
from umap_ext.data.targets import Targets
from umap_ext.graph.fuzzy import FuzzyGraph
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.labels.state import label_model_state, restore_label_model
from umap_ext.graph.vertices import Vertices
from umap_ext.layout.settings import Layout
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.state import index_from_file, index_to_file
from umap_ext.parameters import DEFAULTS, Parameters
from umap_ext.pipeline.fingerprints import NotComparableError, describe_fit, differences
from umap_ext.runtime.arrays import Rows
from umap_ext.runtime.warnings import warn
from umap_ext.storage.archive import State, read_tree, write_tree
from umap_ext.storage.checks import is_plain, shaped

STAGES = ("neighbors", "graph", "layout")
type Graph = tuple[FuzzyGraph, LabelModel | None]


class Checkpoint:
    """Each method returns a stage's result: from the folder if it is there, or else by calling `make`.

    The rows are never written. A resumed fit has them at hand, and their fingerprint shows that they
    are the same. If the parameters name no folder, or cannot be compared, nothing is read or kept.
    """

    def __init__(
        self,
        parameters: Parameters,
        ensure_all_finite: bool | str,
        rows: Rows | Chunked,
        targets: Targets | None,
        seed: int,
    ) -> None:
        self.parameters = {name: getattr(parameters, name) for name in DEFAULTS}
        self.rows, self.seed = rows, seed
        self.saved: dict[str, State] = {}
        self.fit: dict[str, str] | None = None
        if parameters.checkpoint is None:
            return
        try:
            self.fit = describe_fit(
                self.parameters | {"ensure_all_finite": ensure_all_finite}, rows, targets, seed
            )
        except NotComparableError as error:
            warn(f"No checkpoint is read or written: {error}")
            return
        self.folder = Path(parameters.checkpoint).absolute()
        self._writing("the folder", lambda: self.folder.mkdir(parents=True, exist_ok=True))
        found = {stage: tree for stage in STAGES if (tree := self._read(stage)) is not None}
        # A fit with no `random_state` goes on with the seed that it drew.
        self.seed = next(iter(found.values()))["seed"] if found else seed
        self.saved = {stage: tree["state"] for stage, tree in found.items() if tree["seed"] == self.seed}
        if len(self.saved) < len(STAGES):  # a folder that cannot be written fails before the long work
            self._writing("the folder", lambda: tempfile.TemporaryFile(dir=self.folder).close())

    def index(self, make: Callable[[], GeneralizedIndex]) -> GeneralizedIndex:
        def state_of(index: GeneralizedIndex) -> State:
            state = index_to_file(index)
            of_metric = "metric", "kwds", "allow_nan", "allow_infinity"
            return state | {"space": {key: state["space"][key] for key in of_metric}}

        def restore(state: State) -> GeneralizedIndex:
            code = {name: value for name, value in self.parameters.items() if not is_plain(value)}
            return index_from_file(state, code, self.rows)

        return self._stage("neighbors", make, state_of, restore)

    def graph(self, make: Callable[[], Graph], vertices: Vertices) -> Graph:
        count = len(vertices.first)

        def state_of(made: Graph) -> State:
            return {**vars(made[0]), "guide": made[1] and label_model_state(made[1])}

        def restore(state: State) -> Graph:
            graph = FuzzyGraph(shaped(state["edges"], "f4", count, count), state["sigmas"], state["rhos"])
            return graph, state["guide"] and restore_label_model(state["guide"], vertices.index, count)

        return self._stage("graph", make, state_of, restore)

    def layout(self, make: Callable[[], Layout]) -> Layout:
        return self._stage("layout", make, vars, lambda state: Layout(**state))

    def _stage[Result](
        self,
        stage: str,
        make: Callable[[], Result],
        state_of: Callable[[Result], State],
        restore: Callable[[State], Result],
    ) -> Result:
        if stage in self.saved:
            if self.parameters["verbose"]:
                print(f"{stage}: read from {self.folder}", file=sys.stderr)
            return restore(self.saved.pop(stage))
        result = make()
        if self.fit is None:
            return result
        tree = {"fit": self.fit, "seed": self.seed, "state": state_of(result)}
        self._writing(f"the {stage} stage", lambda: write_tree(tree, self._path(stage)))
        return result

    def _path(self, stage: str) -> Path:
        return self.folder / f"{stage}.checkpoint"

    def _read(self, stage: str) -> State | None:
        if not self._path(stage).exists():
            return None
        try:
            tree = read_tree(self._path(stage))
        except ValueError:
            warn(f"{self._path(stage)} is damaged, so that stage is done again")
            return None
        if changed := differences(tree.get("fit", {}), self.fit or {}):
            raise ValueError(
                f"The checkpoint in {self.folder} is of another fit: {'; '.join(changed)}. "
                "Name another folder, or delete the .checkpoint files in this one."
            )
        return tree

    def _writing(self, what: str, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise OSError(
                error.errno,
                f"Could not write {what} of the checkpoint: {cause}. Stages that were written before are "
                "whole, and the same fit will go on from them",
                str(self.folder),
            ) from error
