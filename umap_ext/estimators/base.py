"""What every estimator has: one record of its fit, the names of its columns, `save` and pickling."""

import copy
import os
from collections.abc import Callable
from typing import Any, ClassVar, Self, SupportsIndex

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

import umap_ext
from umap_ext.data.blocks import Chunked
from umap_ext.data.containers import is_annotated
from umap_ext.data.rows import as_dense, check_rows, reject_non_finite
from umap_ext.distances.table import metric_info
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.state import index_from_file, index_to_file
from umap_ext.runtime.arrays import Rows
from umap_ext.runtime.devices import Device, active_device, present_or_cpu
from umap_ext.storage.archive import FORMAT_VERSION, State, check_version, write_tree
from umap_ext.storage.migration import migrated
from umap_ext.storage.parameters import parameters_state, restore_parameters

ESTIMATORS = ("UMAP", "AlignedUMAP", "KNeighborsTransformer", "ParametricUMAP", "NeuralProjection")
PREPROCESSED = "preprocessed "
# scikit-learn sets these.
ATTRIBUTES = ("n_features_in_", "feature_names_in_", "_sklearn_output_config")
TREE = "umap_ext"  # its key in a pickle's state


class Estimator[Record](BaseEstimator):
    """A subclass keeps all that a fit finds in one record, and turns that into plain values and back."""

    # Parameters that a file leaves out, and that `load` does not ask for.
    _only_for_fitting: ClassVar[tuple[str, ...]] = ()
    _record: Record | None = None
    n_features_in_: int

    def _to_plain(self) -> State:
        """Return the record's branches of the tree. Indexes and estimators in them stay objects."""
        raise NotImplementedError

    def _from_plain(self, tree: State, code: State) -> Record:
        """The parameters are set already. `code` has those that a file left out."""
        raise NotImplementedError

    @property
    def _fitted(self) -> Record:
        if self._record is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first")
        return self._record

    def __sklearn_is_fitted__(self) -> bool:
        return self._record is not None

    def _keep(self, record: Record, X: Any, rows: Rows | Chunked) -> None:
        """Replace the fitted state. Call it last, so that a fit that fails leaves the former one whole."""
        check_columns(self, X, rows, reset=True)
        self.__dict__.pop("metadata_", None)
        self._record = record

    def _check_new_rows(self, X: Any) -> Rows:
        """Check rows, and require the columns that were fitted."""
        self._fitted  # noqa: B018  (it raises if there was no fit)
        rows = check_rows(X)
        if rows.shape[1] != self.n_features_in_:
            reject_non_finite(rows)  # scikit-learn's convention names this cause first
        check_columns(self, X, rows, reset=False)
        info = metric_info(getattr(self, "metric", None))
        if info.check_values and rows.shape[1] == info.columns:
            info.check_values(as_dense(rows))  # a network places rows without the metric
        return rows

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file of plain arrays and JSON, which `umap_ext.load` opens."""
        self._fitted  # noqa: B018
        if _is_preprocessed(tree := _for_file(self)):  # a release that would skip that step refuses the name
            tree["estimator"] = PREPROCESSED + tree["estimator"]
        write_tree(tree, path)

    @classmethod
    def _kind(cls) -> str:
        """Return the name of the public class that this one is, or derives from."""
        return next(base.__name__ for base in cls.__mro__ if _is_public(base))

    def _parameters_state(self) -> State:
        # Unlike `get_params`, this allows a subclass that does not keep its arguments.
        kept = {name: vars(self)[name] for name in self._get_param_names() if name in vars(self)}
        return parameters_state(kept, self._only_for_fitting)

    def _tree(self) -> State:
        fitted = {} if self._record is None else self._to_plain()
        attributes = {name: vars(self)[name] for name in ATTRIBUTES if name in vars(self)}
        return {
            "version": FORMAT_VERSION,
            "written_by": umap_ext.__version__,
            "estimator": self._kind(),
            **self._parameters_state(),
            "metadata": vars(self).get("metadata_"),
            **fitted,
            "attributes": fitted.get("attributes", {}) | attributes,
            "fitted": self._record is not None,
        }

    def _restore(self, tree: State, code: State) -> Self:
        """Take on the fitted state of a tree."""
        self.__dict__.update(
            {name: value for name, value in tree["attributes"].items() if name in ATTRIBUTES}
        )
        if tree.get("metadata") is not None:
            self.metadata_ = tree["metadata"]
        if tree.get("fitted", True):
            self._record = self._from_plain(tree, code)
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Callable[..., Any], tuple[Any, ...], State]:
        """Name no module but `umap_ext`, so that the pickle outlives any change to the package's layout."""
        kind = type(self)
        if _is_public(kind):
            return umap_ext._new, (kind.__name__,), self.__getstate__()
        return object.__new__, (kind,), self.__getstate__()

    def __getstate__(self) -> State:
        """Return the model file's tree, and beside it code and all else that the user put on the model."""
        tree = self._tree()
        in_tree = {*tree["parameters"], *tree["generators"], *ATTRIBUTES, "metadata_", "_record"}
        return {name: value for name, value in vars(self).items() if name not in in_tree} | {TREE: tree}

    def __setstate__(self, state: State) -> None:
        rest = dict(state)
        tree = rest.pop(TREE, None) or migrated(self._kind(), rest)
        check_version(tree, "This pickle")
        self.__dict__.update(restore_parameters(tree) | rest)
        if tree["fitted"] and vars(self).get("device") is not None:
            self.device: Any = present_or_cpu(self.device)
        self._restore(tree, {})

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        copied.__dict__.update(vars(self))
        return copied


def check_columns(model: BaseEstimator, X: Any, rows: Rows | Chunked, reset: bool) -> None:
    if is_annotated(X):
        X = X.var.iloc[:, :0].T if X.var_names.is_unique else rows
    validate_data(model, X if hasattr(X, "shape") else rows, skip_check_array=True, reset=reset)


def _is_preprocessed(tree: State) -> bool:
    """Say whether the command fitted the model after --scale or --pca."""
    recipe = tree["metadata"].get("recipe") if isinstance(tree["metadata"], dict) else None
    return isinstance(recipe, dict) and bool(recipe.get("preprocessing"))


def _is_public(kind: type) -> bool:
    return kind.__name__ in ESTIMATORS and kind.__module__.startswith("umap_ext.")


def _for_file(branch: Any) -> Any:
    """Replace the indexes and estimators in a tree by their states, which hold no code."""
    if isinstance(branch, GeneralizedIndex):
        return index_to_file(branch)
    if isinstance(branch, Estimator):
        if not _is_public(kind := type(branch)):
            raise TypeError(
                f"A {kind.__name__} would load as a plain {kind._kind()}: use pickle or joblib for it"
            )
        return _for_file(branch._tree())
    if isinstance(branch, dict):
        return {key: _for_file(value) for key, value in branch.items()}
    return [_for_file(value) for value in branch] if isinstance(branch, list) else branch


def model_from_file[Model: Estimator[Any]](
    kind: type[Model], tree: State, device: Device, code: State
) -> Model:
    """A file does not decide where this process works or writes."""
    stored = restore_parameters(tree).items()
    model = kind(**{name: value for name, value in stored if name not in kind._only_for_fitting})
    given = code | {"device": device}
    model.__dict__.update({name: given[name] for name in given if name in vars(model)})
    return model._restore(tree, code)


def index_in(branch: GeneralizedIndex | State, code: State) -> GeneralizedIndex:
    """Return the index that a pickle holds, or that a file holds the state of."""
    if not isinstance(branch, GeneralizedIndex):
        return index_from_file(branch, code)
    # An index opens on the device that is in use, and none was while this one was unpickled.
    return copy.deepcopy(branch) if branch.backend.name == "gpu" and active_device() is not None else branch
