"""Write a network as an ONNX file."""

import copy
import logging
import os
import warnings

import torch
from torch import nn

from umap_ext.runtime.extras import require
from umap_ext.runtime.replacing import replacing

# The exporter warns of each torchvision operator that it could not register, though no encoder needs one.
logging.getLogger("torch.onnx._internal.exporter._registration").addFilter(
    lambda record: not record.getMessage().startswith("torchvision is not installed")
)


def write_onnx(network: nn.Module, width: int, path: str | os.PathLike[str]) -> None:
    """The file maps "X", float32 of shape (rows, width), to "embedding"."""
    require("onnxscript", "onnx")
    with warnings.catch_warnings(action="ignore"):  # about torch's own internals
        program = torch.onnx.export(
            copy.deepcopy(network).cpu().eval(),
            (torch.ones(3, width),),
            input_names=["X"],
            output_names=["embedding"],
            dynamic_shapes=({0: "rows"},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they name this machine's files
    with replacing(path, "the ONNX file") as partial:
        program.save(partial)
