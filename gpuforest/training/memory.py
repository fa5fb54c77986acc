"""How much memory a training run will need, known before it starts."""

from gpuforest.core.settings import DescentSettings
from gpuforest.stages import STAGES
from gpuforest.stages.base import DataSize
from gpuforest.training.corpus import SAMPLE_SPAN
from gpuforest.training.settings import Settings

LIBRARIES = 600 << 20
PYTORCH = 1 << 30


def estimated_bytes(settings: Settings, faces: int, points: int) -> int:
    """The faces, which stay throughout, and the largest working set of any one stage."""
    mask_size, working = 0, []
    for kind, section in settings.plan:
        own = STAGES[kind].training_bytes(section, DataSize(faces, points, settings.data.face_size, mask_size))
        working.append(own + PYTORCH * isinstance(section, DescentSettings))
        mask_size = STAGES[kind].mask_size(section) or mask_size
    return int(LIBRARIES + faces * 4 * (SAMPLE_SPAN * settings.data.face_size) ** 2 + max(working))
