"""Which lists of stages make a model, and what a new kind of stage takes."""

import pickle
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pytest

import gpuforest
from gpuforest.core.errors import InputError
from gpuforest.core.settings import Section, between
from gpuforest.stages import STAGES, Stage, order_fault
from gpuforest.training.adapting import inherited_overrides, starting_stages
from gpuforest.training.config import compose_settings
from gpuforest.training.memory import estimated_bytes
from tests.drawn_faces import drawn_batch

FIRST_KINDS = ["align", "glomface", "forest", "context", "visibility"]


def test_the_lists_of_the_first_release_are_allowed_and_no_others_of_its_stages():
    sections = {planes: compose_settings([f"preset={name}"]) for planes, name in ((1, "paper"), (0, "fast"))}
    for kinds in (kinds for count in range(6) for kinds in combinations(FIRST_KINDS, count)):
        allowed = kinds and ("forest" in kinds) == ("visibility" in kinds) >= ("context" in kinds)
        settings = sections[kinds[:1] == ("forest",)]
        assert (order_fault([(kind, getattr(settings, kind)) for kind in kinds]) is None) == bool(allowed), kinds


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("stages=[locate]", "locate gives no points"),
        ("stages=[glomface,align]", "in that order"),
        ("stages=[align,context]", "context needs forest before it"),
        ("stages=[align,forest]", "mask and visibility go together"),
        ("stages=[forest,visibility]", "forest.planes must be"),
        ("preset=paper forest.move=0", "visibility needs points"),
    ],
)
def test_a_list_that_cannot_work_is_explained(overrides, cause):
    with pytest.raises(InputError, match=cause):
        compose_settings(overrides.split())


@pytest.mark.parametrize("preset", ["points", "fast", "accurate", "paper", "glomface"])
def test_settings_can_be_pickled_and_their_memory_foreseen(preset):
    settings = compose_settings([f"preset={preset}"])
    assert pickle.loads(pickle.dumps(settings)) == settings
    assert 6e8 < estimated_bytes(settings, 100, 68) < estimated_bytes(settings, 10_000, 68) < 3e10


@pytest.mark.parametrize("name", ["points", "fast", "accurate"])
def test_a_run_from_a_bundled_model_has_its_structure(name):
    model = gpuforest.load(name, "cpu")
    overrides = inherited_overrides(model)
    assert list(starting_stages(model, compose_settings(overrides)).values()) == model.stages
    last = model.stages[0].kind + (".hidden" if model.stages[0].kind == "locate" else ".width")
    with pytest.raises(InputError, match=f"{last} must stay"):
        starting_stages(model, compose_settings([*overrides, f"{last}=11"]))


def test_a_stage_whose_inputs_change_starts_afresh():
    model = gpuforest.load("fast", "cpu")
    settings = compose_settings([*inherited_overrides(model), "stages=[align,glomface,forest,context,visibility]"])
    assert list(starting_stages(model, settings)) == ["align", "forest"]


@dataclass
class NudgeInference(Section):
    pixels: float = between(0, 9)


class Nudge(Stage):
    kind, needs, face_bytes = "nudge", ("points",), 1
    inference_type = settings_type = NudgeInference
    gives = classmethod(lambda cls, settings: ("points",))
    training_bytes = classmethod(lambda cls, settings, data: 0)

    def prepare(self):
        self.direction = self.checked("direction", np.complex64, ())

    def apply(self, faces):
        self.move(faces, faces.points + self.settings.pixels * self.direction)


def test_a_registered_stage_is_saved_loaded_and_run(monkeypatch, tmp_path):
    monkeypatch.setitem(STAGES, "nudge", Nudge)
    plain, (images, boxes, _, _) = gpuforest.load("points", "cpu"), drawn_batch(2)
    arrays = {"mean_shape": plain.stages[0].mean_shape, "direction": np.array(1j, np.complex64)}
    nudge = Nudge(NudgeInference(pixels=3), arrays, plain.scheme, plain.backend)
    gpuforest.Model([*plain.stages, nudge]).save(tmp_path / "m.npz")
    moved = (
        gpuforest.load(tmp_path / "m.npz", "cpu").predict(images, boxes).points - plain.predict(images, boxes).points
    )
    np.testing.assert_allclose(moved, np.broadcast_to([0, 3], moved.shape), atol=1e-4)
