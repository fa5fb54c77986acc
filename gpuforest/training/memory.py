"""How much memory a training run will need, known before it starts."""

from gpuforest.backend import get_backend
from gpuforest.core.settings import Settings
from gpuforest.stages.context import BLOCK
from gpuforest.stages.planes import ShapePlanes, make_planes
from gpuforest.training.corpus import SAMPLE_SPAN
from gpuforest.training.forest import tree_faces

LIBRARIES = 600 << 20
PYTORCH = 1 << 30


def estimated_bytes(settings: Settings, faces: int, points: int) -> int:
    """The faces, which stay throughout, and the largest working set of any one stage."""
    align, forest, glomface = settings.align, settings.forest, settings.glomface
    planes = make_planes(get_backend("cpu"), forest)
    picture = (2 * min(settings.data.face_size, max(align.face_sizes))) ** 2
    row = 72 * min(points, max(align.points_read)) + 80 * points
    patches = max(forest.patches_masked, forest.patches_unmasked) * (300 + 8 * forest.label_patch**2)
    blocks = (planes.cells.size // BLOCK) ** 2 * (4 * BLOCK**2 + 4 * ShapePlanes.CHANNELS)
    working = {
        "locate": PYTORCH + settings.locate.batch * 600 * settings.locate.size**2,
        "align": align.example_count(faces) * (1.5 * picture + align.starts * row),
        "glomface": PYTORCH + glomface.batch * (600 * glomface.size**2 if glomface.trunk else points << 22),
        "forest": tree_faces(forest, faces) * ((planes.count + 3) * planes.size**2 + patches),
        "context": settings.context.example_count(faces) * blocks,
        "visibility": settings.visibility.example_count(faces) * points * 200,
    }
    portraits = faces * 4 * (SAMPLE_SPAN * settings.data.face_size) ** 2
    return int(LIBRARIES + portraits + max(working[kind] for kind in settings.stages))
