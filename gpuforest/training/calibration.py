"""Calibrating a trained network for 8 bits, on the crops that it will meet."""

from gpuforest.nets.ranges import RangeObserver
from gpuforest.stages.base import CalibratedStage
from gpuforest.training.job import Arrays, Job
from gpuforest.training.starts import perturbed_start

BATCHES, BATCH = 12, 16


def activation_ranges(job: Job, stage: CalibratedStage) -> Arrays:
    """`stage` is to follow the job's stages. Half of the faces are augmented."""
    observer = RangeObserver(job.backend, stage.weights())
    forward = stage.build(observer)
    for number in range(BATCHES):
        random = job.random("ranges", number)
        _, faces = perturbed_start(job, job.draw(BATCH, job.corpus.by_points(), random), random, number % 2 == 0)
        forward(stage.cropper(faces.views, faces.similarities))
    return observer.ranges()
