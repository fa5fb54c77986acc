"""Training the context stage on what the stages before it make of fresh examples."""

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.nets.layers import to_blocks
from gpuforest.stages.context import BLOCK, ContextFeatures, ContextSettings, context_network, forest_logits
from gpuforest.training.descent import descend
from gpuforest.training.job import Arrays, Job
from gpuforest.training.starts import crop_layers, in_chunks, start_as_in_use

BATCH = 32
PLAIN_EVERY = 5
UNMASKED_SHARE = 0.2  # These bring more angles and people. Their outlines weigh little, and their occluders fully.


def train_context(job: Job, settings: ContextSettings) -> Arrays:
    xp, corpus, before = job.backend.xp, job.corpus, job.stages[-1]
    size = before.mask_size(before.settings)
    features_of, count = ContextFeatures(job.backend, size), settings.example_count(len(job.corpus.training))
    probabilities = (1 - UNMASKED_SHARE) * corpus.by_labels() + UNMASKED_SHARE * corpus.by_points()
    faces = job.draw(count, probabilities, job.random("context-faces"))
    outlines_only = all(face.mask is None for face in corpus.training)
    tables: list[Array] = []

    def gather(span: slice) -> None:
        examples, batch = start_as_in_use(job, faces, "context", span, PLAIN_EVERY)
        assert batch.mask is not None
        label_weights = np.maximum(examples.mask_weights, 32) if outlines_only else examples.mask_weights
        parts = [
            to_blocks(crop_layers(job, layers, batch.mask.transforms, size)[..., None], BLOCK)
            for layers in (examples.masks, label_weights)
        ]
        parts.append((features_of(batch) + 0.5).astype(np.uint8))
        if not tables:
            tables.extend(xp.empty((count, *part.shape[1:]), np.uint8) for part in parts)
        for table, part in zip(tables, parts, strict=True):
            table[span] = part

    gather(slice(0, 1))  # The first face shows how large the tables must be.
    in_chunks(job, "Masks", count, gather)
    (masks, label_weights, features), learner = tables, job.learner("context")

    def gradient_of(rows: Array) -> Array:
        inputs = features[rows]
        logits = forest_logits(inputs) + context_network(learner, settings, learner.centred(inputs))
        return (255 * job.backend.sigmoid(logits) - masks[rows]) * label_weights[rows]

    weights = descend(learner, gradient_of, count, settings.epochs, BATCH, "Context", rate=0.01)
    return weights | {"size": np.array(size, np.int32)}
