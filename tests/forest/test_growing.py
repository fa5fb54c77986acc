from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.backend import get_backend
from gpuforest.core.arrays import to_host
from gpuforest.forest.flat import LEAF, Trees
from gpuforest.forest.growing import Grower, Grown, Patches
from gpuforest.forest.labels import code_reads, two_classes
from gpuforest.forest.leaves import leaf_labels, share_labels
from gpuforest.forest.scoring import best_splits
from gpuforest.forest.votes import FULL_WEIGHT, Offsets, leaf_votes
from gpuforest.training.config import compose_settings

SIDE = 24
SETTINGS = replace(
    compose_settings(["preset=paper"]).forest,
    patch=8,
    label_patch=4,
    box_radii=[1],
    tests=12,
    label_pairs=8,
    label_bits=8,
)


def grow(backend, count=600, masked=400, grower=Grower, **changes):
    """Plane 0 shows the mask, plane 1 grows with the x that the affinity follows, and plane 2 is noise."""
    random = np.random.default_rng(0)
    masks = np.zeros((6, 2, SIDE, SIDE), np.uint8)
    for face in range(6):
        masks[face, 0, 8 + face :] = 255
    planes = np.zeros((6, 4, SIDE, SIDE), np.uint8)
    planes[:, 0], planes[:, 1], planes[:, 2] = (
        masks[:, 0],
        np.arange(SIDE) ** 2 * 0.48,  # Curved, so that a difference tells x too.
        random.integers(0, 256, (6, SIDE, SIDE)),
    )
    faces, rows, columns = random.integers(0, 6, count), *random.integers(4, SIDE - 4, (2, count))
    sites, mask_sites = ((faces * depth * SIDE + rows) * SIDE + columns for depth in (4, 2))
    affinity = np.rint(255 * np.exp(-np.abs(columns[:, None] - [6, 18]) / 4)).astype(np.float32)
    labels = np.array([masks[f, 0, y - 2 : y + 2, x - 2 : x + 2] for f, y, x in zip(faces, rows, columns, strict=True)])
    faceness = np.rint(labels.mean(axis=(1, 2))).astype(np.int64) * (np.arange(count) < masked)
    arrays = map(backend.upload, (planes, masks, sites, mask_sites, affinity, faceness))
    patches = Patches(*arrays, masked, np.arange(3), np.zeros(3, int))
    chosen = replace(SETTINGS, **{"single_share": 0.5} | changes)
    return grower(backend, patches, chosen, np.random.default_rng(1)).grow(), planes, sites, labels[:masked], columns


def plain_walk(trees, planes, site):
    node = 0
    while trees.children[node] != LEAF:
        a, b = (int(planes.flat[site + (int(p) * SIDE + int(y)) * SIDE + int(x)]) for p, y, x in trees.reads[node])
        node = trees.children[node] + (a - b >= trees.thresholds[node])
    return int((trees.children[:node] == LEAF).sum())


def test_each_sample_lies_in_the_leaf_that_it_walks_to():
    grown, planes, sites, _, _ = grow(get_backend("cpu"), regression_depth=2)
    assert len(grown.starts) > 20
    assert sorted(grown.order) == list(range(len(sites)))
    assert grown.counts.min() >= SETTINGS.min_samples
    for leaf, (start, count) in enumerate(zip(grown.starts, grown.counts, strict=True)):
        assert {plain_walk(grown.trees, planes, sites[i]) for i in grown.order[start : start + count]} == {leaf}


@pytest.mark.parametrize(("regression_depth", "plane"), [(1, 1), (0, 0)])
def test_the_kind_of_node_decides_which_plane_the_root_reads(regression_depth, plane):
    grown = grow(get_backend("cpu"), regression_depth=regression_depth, classification_share=1, tests=100, depth=1)[0]
    assert grown.trees.reads[0, 0, 0] == plane
    assert len(grown.trees.children) == 3


@pytest.mark.parametrize(("regression_depth", "alone"), [(1, False), (0, True)])
def test_only_a_classification_node_reads_one_region_alone(regression_depth, alone):
    grown = grow(get_backend("cpu"), regression_depth=regression_depth, classification_share=1, single_share=1, depth=1)
    assert (grown[0].trees.reads[0, 1, 0] == 3) == alone


def test_both_devices_grow_the_same_tree(cuda_backend):
    on_cpu, on_gpu = (grow(backend, regression_depth=2)[0] for backend in (get_backend("cpu"), cuda_backend))
    same = all(
        np.array_equal(a, b) for a, b in zip(*(g.trees.arrays().values() for g in (on_cpu, on_gpu)), strict=True)
    )
    # A real card rounds its logarithms otherwise, which may break a tie the other way.
    assert same or (not hasattr(cuda_backend, "counts") and abs(len(on_gpu.starts) / len(on_cpu.starts) - 1) < 0.15)


def test_growing_waits_for_the_device_by_level_and_not_by_node(emulated_backend):
    grown = grow(emulated_backend, count=3000, masked=2000, depth=8, regression_depth=2)[0]
    assert len(grown.trees.children) > 100
    assert emulated_backend.counts.syncs <= 4 * 8 + 1


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(4, 20), st.integers(1, 4))
def test_the_best_split_is_the_one_that_a_plain_search_finds(seed, samples, classes):
    random = np.random.default_rng(seed)
    table = random.integers(-5, 5, (1, samples + 3, 5)).astype(np.int16)
    thresholds = random.integers(-4, 4, (1, 2, 5)).astype(np.int16)
    targets = random.integers(1, 256, (1, samples + 3, classes)).astype(np.float32)

    def entropy(rows):
        return -(rows.mean(axis=0, dtype=float) * np.log(rows.mean(axis=0, dtype=float))).sum()

    def gain(test, threshold):
        left, rows = table[0, :samples, test] < threshold, targets[0, :samples]
        if min(left.sum(), (~left).sum()) < 2:
            return -1
        return entropy(rows) - left.mean() * entropy(rows[left]) - (~left).mean() * entropy(rows[~left])

    test, threshold, found = best_splits(table, thresholds, targets, np.arange(samples + 3)[None] < samples, 2, np)
    best = max(gain(test, threshold) for row in thresholds[0] for test, threshold in enumerate(row))
    assert found[0] == pytest.approx(best, abs=0.01)
    assert gain(test[0], threshold[0]) == pytest.approx(best, abs=0.01)


def test_two_classes_are_the_sign_of_the_first_principal_component(backend):
    random = np.random.default_rng(0)
    side = random.random((3, 40)) < 0.4
    codes = (side[..., None] ^ (random.random((3, 1, 30)) < 0.3)) ^ (random.random((3, 40, 30)) < 0.08)
    padding = (random.random((3, 200, 1)) < 0.5) ^ (random.random((3, 1, 30)) < 0.5)  # It varies more, another way.
    valid, start = np.tile(np.arange(240) < 40, (3, 1)), random.uniform(0.5, 1.5, 30).astype(np.float32)
    inputs = map(backend.upload, (np.concatenate([codes, padding], axis=1), valid, start))
    for found, node in zip(to_host(two_classes(*inputs, backend.xp))[:, :40], codes, strict=True):
        component = np.linalg.svd(node - node.mean(axis=0))[0][:, 0] > 0
        assert (found == component).all() or (found != component).all()


def test_codes_read_inside_the_label_patch_and_raw_bits_read_the_zero_plane():
    reads = code_reads(np.random.default_rng(0), 50, 12, 20, 10)
    assert (reads[..., 1:].min(), reads[..., 1:].max()) == (-6, 5)
    assert (reads[:, :20, :, 0] == 0).all()
    assert (reads[:, 20:, 1] == (1, 0, 0)).all()


def test_a_leaf_holds_the_mean_of_its_labels_or_its_nearest_relatives():
    grown = grow(get_backend("cpu"), masked=120, regression_depth=2)[0]
    labels = np.random.default_rng(0).integers(0, 256, (120, 4, 4), np.uint8)
    held = leaf_labels(grown, labels, replace(SETTINGS, leaf_label="mean"), np.random.default_rng(0))
    members = [[i for i in grown.order[s : s + n] if i < 120] for s, n in zip(grown.starts, grown.counts, strict=True)]
    labelled = np.flatnonzero(list(map(len, members)))
    assert len(labelled) < len(members)
    for label, own, path in zip(held, members, grown.paths, strict=True):
        if own:
            np.testing.assert_allclose(label, labels[own].mean(axis=0), atol=0.51)
        else:
            apart = np.array([int(path ^ other).bit_length() for other in grown.paths[labelled]])
            assert (held[labelled[apart == apart.min()]] == label).all(axis=(1, 2)).any()


def test_a_medoid_is_the_label_most_like_the_others_in_its_leaf():
    grown, random = grow(get_backend("cpu"), depth=2)[0], np.random.default_rng(0)
    usual = random.integers(0, 2, (len(grown.starts), 4, 4), np.uint8) * 255
    labels = random.integers(0, 2, (600, 4, 4), np.uint8) * 255
    for label, start, count in zip(usual, grown.starts, grown.counts, strict=True):
        labels[grown.order[start + count // 3 : start + count]] = label
    chosen = replace(SETTINGS, leaf_label="medoid", label_pairs=64, label_bits=64)
    np.testing.assert_array_equal(leaf_labels(grown, labels, chosen, random), usual)


def one_leaf(count):
    return Grown(None, np.arange(count), np.array([0]), np.array([count]), np.array([0]))


def votes_of(centres, points, **changes):
    """Of one leaf, whose patches each come from a face of their own."""
    points = np.broadcast_to(np.complex64(points), (len(centres), np.shape(points)[-1]))
    weights = changes.pop("weights", np.ones(points.shape))
    offsets = Offsets(np.complex64(centres), np.arange(len(centres)), points, weights)
    return leaf_votes(one_leaf(len(centres)), offsets, replace(SETTINGS, **changes))[0]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 2**32 - 1), st.floats(1, 25))
def test_votes_are_mean_offsets_nearest_first_and_weigh_one_over_their_variance(seed, spread):
    random = np.random.default_rng(seed)
    centres, points = random.normal(0, spread, (20, 2)) @ [1, 1j], random.normal(0, 12, (4, 2)) @ [1, 1j]
    votes, scale = votes_of(centres, points, variance_floor=0.5), SETTINGS.affinity * SETTINGS.plane_face
    assert sorted(votes[:, 0]) == [0, 1, 2, 3]
    assert (np.diff(votes[:, 4]) >= 0).all()
    for point, x, y, weight, squared in votes:
        assert complex(x, y) / 4 == pytest.approx(points[point] - centres.mean(), abs=0.2)
        assert weight == pytest.approx(FULL_WEIGHT * 0.5 / centres.var(), abs=1.01)
        affinity = np.exp(-np.abs(points[point] - centres) / scale).mean()
        assert squared == pytest.approx(min((4 * scale * np.log(affinity)) ** 2, 2**15 - 1), abs=1)


def test_a_leaf_of_patches_from_all_round_a_point_is_far_from_it():
    ring = 20 * np.exp(2j * np.pi * np.arange(12) / 12)
    ((_, x, y, _, squared),) = votes_of(ring, [0])
    assert (x, y, squared) == (0, 0, (4 * 20) ** 2)


def test_a_point_without_a_label_hardly_moves_a_vote():
    ((_, x, *_),) = votes_of([0, 0], [[0], [11]], weights=np.array([[1], [0]]))
    assert x == 4


def test_a_medoid_of_pairs_tells_all_face_from_no_face_by_the_majority():
    chosen = replace(SETTINGS, leaf_label="medoid", label_bits=0)
    for values in ([0, 255, 255, 0, 255], [255, 0, 0, 0, 255]):
        labels = np.tile(np.uint8(values)[:, None, None], (1, 4, 4))
        assert (leaf_labels(one_leaf(5), labels, chosen, np.random.default_rng(0)) == np.median(values)).all()


def test_a_classification_node_with_nothing_to_gain_splits_by_regression():
    class OneClass(Grower):
        def classes(self, codes, valid, start):
            return valid[..., None]

    changes = {"regression_depth": 0, "classification_share": 1, "tests": 100, "depth": 1}
    trees = grow(get_backend("cpu"), grower=OneClass, **changes)[0].trees
    assert (len(trees.children), trees.reads[0, 0, 0]) == (3, 1)


def test_a_tree_without_votes_has_no_regression_nodes():
    sizes = [len(grow(get_backend("cpu"), masked=10, votes_per_leaf=votes, move=0)[0].starts) for votes in (0, 3)]
    assert sizes[0] <= 2 < 10 < sizes[1]  # Ten masked patches allow one split at most.


def test_a_codebook_stays_near_its_labels_and_an_unlimited_one_is_exact():
    random = np.random.default_rng(0)
    labels = (
        random.integers(0, 2, (8, 4, 4))[random.integers(0, 8, 500)] * 200 + random.integers(0, 9, (500, 4, 4))
    ).astype(np.uint8)
    book, entries = share_labels(labels, 0, random)
    np.testing.assert_array_equal(book[entries], labels)
    book, entries = share_labels(labels, 64, random)
    assert len(book) == 64
    assert np.abs(book[entries] - labels.astype(int)).max() < 9
    book, entries = share_labels(labels, 1, random)
    assert np.abs(book[0] - labels.mean(axis=0)).mean() < 30  # Any one label is about 100 from the mean.


def test_joined_trees_walk_as_they_did_apart():
    backend = get_backend("cpu")
    (first, planes, sites, _, _), (second, *_) = grow(backend), grow(backend, depth=3)
    joined, sites = Trees.join([first.trees, second.trees]), sites[sites < planes[0].size]
    roots = np.repeat(joined.roots[:, None], len(sites), axis=1)
    leaves = backend.traverse(planes[:1], sites.astype(np.int32), roots, joined.nodes(SIDE, SIDE))[0]
    assert leaves[0].tolist() == [plain_walk(first.trees, planes, site) for site in sites]
    assert (leaves[1] - len(first.starts)).tolist() == [plain_walk(second.trees, planes, site) for site in sites]
