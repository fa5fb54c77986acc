"""What each stage adds, on small models of drawn faces."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import gpuforest
from gpuforest.backend import Backend
from gpuforest.core.arrays import as_pairs
from gpuforest.core.geometry import box_similarities, similarity_fitter, to_face, to_image
from gpuforest.nets.weights import RANGE
from gpuforest.stages import FaceBatch
from gpuforest.stages.align import AlignExtras
from gpuforest.stages.base import Mask
from gpuforest.stages.forest import ForestExtras
from tests.drawn_faces import SIDE, drawn_batch
from tests.random_stages import CPU

IMAGES, BOXES, POINTS, MASKS = drawn_batch(40)
TRUTH = POINTS @ [1, 1j]
SHIFTED = BOXES + np.float32([4, -3, 4, -3])
WITH_VOTES = Path(__file__).parents[1] / "io/format1/fast.npz"
WITH_ALIGN = Path(__file__).parents[1] / "io/format1/accurate.npz"


@pytest.fixture
def stages_of(small_model):
    return lambda preset: gpuforest.load(small_model(preset), "cpu").stages


def changed(stage, arrays=None, **settings):
    return type(stage)(replace(stage.settings, **settings), arrays or stage.arrays, stage.scheme, stage.backend)


def run(stages, boxes=BOXES):
    views = CPU.view_images(list(IMAGES), np.tile([0, 0, SIDE - 1, SIDE - 1], (len(IMAGES), 1)))
    faces = FaceBatch(views, box_similarities(boxes[:, 0]))
    for stage in stages:
        stage.apply(faces)
    return faces


def error(faces):
    return np.abs(faces.points - TRUTH).mean()


def mask_error(faces):
    size = faces.mask.values.shape[1]
    views = CPU.view_images(list(np.repeat(MASKS[..., None] * np.uint8(255), 3, 3)), faces.views.table[:, 4:])
    return np.abs(faces.mask.values - CPU.crop(views, faces.mask.transforms, size, size, 1)[:, 0] / 255).mean()


def test_the_gate_takes_away_more_votes_as_it_rises(stages_of):
    forest = stages_of("paper")[0]
    masses = [run([changed(forest, gate=gate)]).offered(ForestExtras).vote_mass for gate in (0, 0.5, 0.9, 1)]
    shares = [mass[..., 1].sum() / mass[..., 0].sum() for mass in masses]
    assert 1 == shares[0] > shares[1] > shares[2] > shares[3] == 0


def test_a_gate_that_passes_no_vote_is_opened(stages_of):
    forest = stages_of("paper")[0]
    shut, opened = (run([changed(forest, gate=1, relax=relax)], SHIFTED) for relax in (False, True))
    assert error(opened) < 0.6 * error(shut)


def test_relaxing_lets_in_longer_votes_only_where_the_gate_took_some(stages_of):
    forest = stages_of("paper")[0]
    for gate in (0, 0.9):
        leaves = forest.find_mask(faces := run([]))
        strict, relaxed = (changed(forest, gate=gate, relax=on).hough_maps(faces, leaves)[1] for on in (False, True))
        heard = strict.any(axis=(2, 3))
        assert (relaxed >= strict).all()
        assert (relaxed[heard].sum() > strict[heard].sum()) == (gate > 0)


def test_a_narrow_prior_holds_points_near_the_mean_shape(stages_of):
    forest, start = stages_of("paper")[0], run([], SHIFTED).similarities
    free, held = (
        np.abs(to_face(start, run([changed(forest, prior=prior)], SHIFTED).points) - forest.mean_shape).mean()
        for prior in (0, 1)
    )
    assert held < 0.9 * free


def test_the_usual_mask_improves_the_mask_and_moves_no_point(stages_of):
    forest = stages_of("paper")[0]
    plain, weighed = (run([changed(forest, mask_prior=power)], SHIFTED) for power in (0, 0.5))
    np.testing.assert_array_equal(plain.points, weighed.points)
    assert mask_error(weighed) < 0.9 * mask_error(plain)


def test_the_mask_is_blurred_and_its_odds_are_scaled(stages_of):
    def mask(blur, odds):
        return run([changed(stages_of("paper")[0], mask_blur=blur, mask_odds=odds)]).mask.values

    sharp, blurred, halved = mask(0, 1), mask(0.1, 1), mask(0, 0.5)
    assert np.square(np.diff(blurred)).mean() < 0.8 * np.square(np.diff(sharp)).mean()
    np.testing.assert_allclose(halved, sharp / (2 - sharp), atol=1e-4)


def test_points_move_their_share_of_the_way_to_the_votes():
    align, forest = gpuforest.load(WITH_VOTES, "cpu").stages[:2]
    none, half, whole = (run([align, changed(forest, move=move)]).points for move in (0, 0.5, 1))
    np.testing.assert_array_equal(none, run([align]).points)
    np.testing.assert_allclose(half, (none + whole) / 2, atol=1e-3)
    assert np.abs(whole - none).mean() > 0.05


def test_a_forest_without_votes_gives_the_same_mask():
    align, forest = gpuforest.load(WITH_VOTES, "cpu").stages[:2]
    kept = {
        name: forest.arrays[name] for name in forest.arrays.keys() - {"votes", "spread", "bandwidths", "usual_mass"}
    }
    faces = run([align, changed(forest, kept, votes_per_leaf=0)])
    np.testing.assert_array_equal(faces.mask.values, run([align, forest]).mask.values)
    assert faces.offered(ForestExtras).vote_mass is None


def test_each_round_of_align_comes_closer(stages_of):
    (align,), start = stages_of("points"), run([], SHIFTED)
    estimates = [align.run_rounds(start.views, start.similarities, rounds)[0] for rounds in range(3)]
    errors, faces = [np.abs(estimate.points() - TRUTH).mean() for estimate in estimates], run([align], SHIFTED)
    np.testing.assert_allclose(faces.similarities, faces.points @ similarity_fitter(align.mean_shape), atol=1e-3)
    assert errors[2] < 0.9 * errors[1] < 0.4 * errors[0]


def test_rounds_of_one_size_and_the_scores_share_a_crop(stages_of, monkeypatch):
    (align,), sizes, crop = stages_of("points"), [], Backend.crop
    monkeypatch.setattr(Backend, "crop", lambda *arguments: sizes.append(arguments[3]) or crop(*arguments))
    run([align])
    assert align.settings.face_sizes == [22, 44, 44]
    assert sizes == [reader.crop.size for reader in align.readers[:2]]


def test_align_learns_which_points_are_covered(stages_of):
    logits = run(stages_of("points")).offered(AlignExtras).visibility
    rows, columns = np.rint(POINTS[..., ::-1]).astype(int).transpose(2, 0, 1)
    on_face = MASKS[np.arange(len(MASKS))[:, None], rows, columns]
    assert logits[on_face].mean() > logits[~on_face].mean() + 0.2


def test_context_improves_the_forests_mask(stages_of):
    stages = stages_of("fast")
    assert mask_error(run(stages[:3])) < 0.95 * mask_error(run(stages[:2])) < 0.12


def test_the_papers_visibility_is_the_masks_share_of_a_disc(stages_of):
    forest, visibility = stages_of("paper")
    faces = run([forest])
    size = faces.mask.values.shape[1]
    left_half = np.broadcast_to(np.arange(size) < size // 2, faces.mask.values.shape).astype(np.float32, order="C")
    faces.mask = Mask(left_half, faces.mask.transforms)
    changed(visibility, within_face=False).apply(faces)
    from_edge = to_face(faces.mask.transforms, faces.points).real - (size - 1) / 2
    assert (faces.visibility[from_edge < -7] == 1).all()
    assert (faces.visibility[from_edge > 7] == 0).all()
    near = faces.visibility[(np.abs(from_edge) > 0.6) & (np.abs(from_edge) < 2)]
    assert near.size > 5
    assert 0 < near.min() < near.max() < 1


def test_background_beyond_the_points_hides_none_of_them(stages_of):
    forest, visibility = stages_of("paper")
    faces = run([forest])
    forest.move(faces, to_image(faces.similarities, forest.mean_shape))
    values = np.zeros_like(faces.mask.values)
    for mask, points in zip(values, to_face(faces.mask.transforms, faces.points), strict=True):
        cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(as_pairs(points)).astype(np.int32)), 1)
    faces.mask = Mask(values, faces.mask.transforms)
    least = []
    for within_face in (False, True):
        changed(visibility, within_face=within_face, radius=0.5).apply(faces)
        least.append(faces.visibility.mean(axis=0).min())
    assert least[0] < 0.5 < 0.75 < least[1]


def test_glomface_is_blended_with_the_stage_before_only_where_they_agree():
    align, glomface = gpuforest.load(WITH_ALIGN, "cpu").stages[:2]
    shares = []
    for off in (0, 30):
        ends = []
        for blend in (0, 1):
            faces = run([align])
            faces.points = start = faces.points + off
            changed(glomface, blend=blend).apply(faces)
            ends.append(np.abs(faces.points - start).mean())
        shares.append(1 - ends[1] / ends[0])
    assert shares[0] > 0.5 > 0.05 > shares[1] > 0


def test_locate_brings_a_poor_box_closer(stages_of):
    locate, boxes = stages_of("accurate")[0], BOXES + np.float32([7, -7, 7, -7])
    ideal = TRUTH @ similarity_fitter(locate.mean_shape)
    before, after = (np.abs(run(stages, boxes).similarities - ideal)[:, 1].mean() for stages in ([], [locate]))
    assert after < 0.6 * before


def test_training_calibrates_glomface_and_8_bits_change_little(stages_of):
    locate, glomface = stages_of("accurate")
    floats = changed(glomface, {name: array for name, array in glomface.arrays.items() if not name.endswith(RANGE)})
    in_bytes, in_floats = run([locate, glomface]), run([locate, floats])
    assert 0 < np.abs(in_bytes.points - in_floats.points).mean() < 0.06  # The faces are about 60 pixels wide.
    assert 0 < np.abs(in_bytes.mask.values - in_floats.mask.values.astype(int)).mean() < 2
