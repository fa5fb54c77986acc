"""Bringing several data sets to the first one's way of drawing a box and placing a point.

A forest on the box neither scales a face nor tells the sets apart. It would learn every part at several sizes, and
every point at the mean of several places.
"""

from dataclasses import replace

import numpy as np

from gpuforest.core.geometry import to_face
from gpuforest.training.augmentation import compose
from gpuforest.training.corpus import Corpus, TrainingSample
from gpuforest.training.job import similarities_of


def _usual(faces: list[TrainingSample]) -> tuple[float, complex, np.ndarray]:
    """The faces' mean size and centre in their boxes, and their mean shape."""
    own, boxes = similarities_of(faces), np.array([face.box for face in faces])
    shape = to_face(own, np.array([face.points for face in faces])).mean(axis=0)
    return np.abs(own[:, 0] / boxes[:, 0]).mean(), to_face(boxes, own[:, 1:]).mean(), shape


def in_first_convention(corpus: Corpus) -> Corpus:
    """The other sets' boxes and points are moved by their mean difference from the first set's."""
    sources = sorted({face.source for face in corpus.training})
    usual = {source: _usual([face for face in corpus.training if face.source == source]) for source in sources}
    first_size, first_centre, first_shape = usual.pop(sources[0])

    def converted(face: TrainingSample) -> TrainingSample:
        if face.source not in usual:
            return face
        size, centre, shape = usual[face.source]
        change = np.array([[size / first_size, centre - size / first_size * first_centre]], np.complex64)
        points = face.points + (first_shape - shape) * face.similarity[0]
        return replace(face, box=compose(face.box[None], change)[0], points=points)

    training, validation = (list(map(converted, faces)) for faces in (corpus.training, corpus.validation))
    return replace(corpus, training=training, validation=validation)
