"""Run each bundled model on photos and on video frames, so that Numba compiles and caches all that they need."""

import gpuforest
from gpuforest.cli.portraits import portraits
from gpuforest.stages.files import BUNDLED

photos = list(portraits().values())
for name in BUNDLED:
    model = gpuforest.load(name, "cpu")
    faces = model.predict(photos)
    model.predict(photos[0], faces.boxes[:1])
    list(model.tracker().follow(photos))
