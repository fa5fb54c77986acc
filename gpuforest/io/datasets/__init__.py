"""Readers of labelled faces. Each format's origin, boxes, point order and flags are converted here."""

from gpuforest.io.datasets.coco import read_boxed_faces
from gpuforest.io.datasets.reading import read_dataset, read_what_is_sound
from gpuforest.io.datasets.samples import Background, Dataset, Problem, Sample

__all__ = ["Background", "Dataset", "Problem", "Sample", "read_boxed_faces", "read_dataset", "read_what_is_sound"]
