"""Settings that train each preset on drawn faces in a few seconds, and fixtures with the results."""

import pytest

import gpuforest
from tests.drawn_faces import write_faces

_ALIGN = (
    "align.face_sizes=[22,44,44] align.points_read=[10,10,10] align.width=32 "
    "align.max_examples=500 align.starts=3 align.epochs=4"
)
_MASK = (
    "forest.trees=2 forest.trees_per_site=1 forest.faces_per_tree=120 forest.tests=30 forest.codebook=64 "
    "forest.size=64 forest.face_size=36 forest.patch=12 forest.label_patch=4 "
    "context.width=16 context.coarse_width=16 context.max_examples=200 context.epochs=4 visibility.max_examples=200"
)
_GLOMFACE = (
    "glomface.size=48 glomface.face_size=30 glomface.trunk=[8,16,16,16] glomface.width=16 glomface.memory=32 "
    "glomface.part_widths=[16,16,16,16] glomface.iterations=2 glomface.batch=8 glomface.max_steps=300"
)
SMALL_GLOMFACE = _GLOMFACE.split()
_LOCATE = (
    "locate.size=24 locate.face_size=14 locate.widths=[8,16] locate.hidden=16 locate.batch=16 locate.max_steps=250"
)
_PAPER = (
    "forest.trees=2 forest.faces_per_tree=60 forest.size=56 forest.face_size=44 forest.patch=6 forest.label_patch=3 "
    "forest.box_radii=[0,1] forest.stride=1 forest.tests=30 forest.patches_masked=100 forest.label_pairs=32 "
    "forest.regression_depth=3 forest.map_size=24 forest.map_shift=1 forest.bandwidths=[1.5,3]"
)
SMALL = {
    "points": f"preset=points {_ALIGN}".split(),
    "fast": f"preset=fast {_ALIGN} {_MASK}".split(),
    "accurate": f"preset=accurate {_LOCATE} {_GLOMFACE}".split(),
    "paper": f"preset=paper {_PAPER}".split(),
}


@pytest.fixture(scope="session")
def drawn_data(tmp_path_factory):
    return write_faces(tmp_path_factory.mktemp("drawn"), 80, masks=0.7)


@pytest.fixture(scope="session")
def small_model(drawn_data, tmp_path_factory):
    """A function from a preset's name to the file of a small model, which is trained once."""
    folder = tmp_path_factory.mktemp("models")

    def model_file(preset):
        if preset == "accurate":
            pytest.importorskip("torch")
        path = folder / f"{preset}.npz"
        if not path.exists():
            gpuforest.train(drawn_data, path, SMALL[preset], device="cpu")
        return path

    return model_file
