import pytest
import torch

from tests.gpu.stand_in import stand_in_gpus

NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=NEEDS_CUDA)])
def device(request):
    if request.param == "cuda":
        yield "cuda"
    else:
        with stand_in_gpus():
            yield "cuda:1"  # not the current device, so that a tensor made there is noticed


@pytest.fixture
def small_tiles(monkeypatch):
    """Make a few thousand rows take many blocks."""
    monkeypatch.setattr("umap_ext.gpu.arrays.tile_bytes", lambda device: 2**20)
    monkeypatch.setattr("umap_ext.gpu.arrays.STAGED_BYTES", 2**14)
    monkeypatch.setattr("umap_ext.gpu.arrays.COPIED_BYTES", 2**12)


@pytest.fixture
def small_cells(monkeypatch):
    monkeypatch.setattr("umap_ext.gpu.backend.GPU_MAX_EXHAUSTIVE", 1000)
    monkeypatch.setattr("umap_ext.gpu.backend.GPU_CELL_SIZE", 100)
