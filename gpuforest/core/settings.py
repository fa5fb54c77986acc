"""How settings are declared and checked, and those that no one stage owns. Values and meanings are in `conf/`."""

from dataclasses import MISSING, dataclass, field, fields
from typing import Any

from gpuforest.core.errors import InputError

FEWEST_FACES = 1000  # A smaller data set is augmented as if it had this many.


def required() -> Any:
    return field()


def between(low: float, high: float, default: Any = MISSING) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def one_of(*choices: str) -> Any:
    return field(metadata={"choices": choices})


@dataclass(kw_only=True)
class Section:
    """Checks itself when it is built, whether from Hydra or from a model file."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            for item in value if isinstance(value, list) else [value]:
                if setting.type in (int, list[int]) and not isinstance(item, int):
                    self.refuse(f"{setting.name} must be a whole number, not {item}")
                if setting.type is bool and not isinstance(item, bool):
                    self.refuse(f"{setting.name} must be true or false, not {item}")
                low, high = setting.metadata.get("range", (None, None))
                if low is not None and not low <= item <= high:
                    self.refuse(f"{setting.name} must be from {low} to {high}, not {item}")
                if item not in setting.metadata.get("choices", [item]):
                    self.refuse(f"{setting.name} must be one of {', '.join(setting.metadata['choices'])}, not {item}")
        self.check()

    def check(self) -> None:
        """Limits that join several settings."""

    def refuse(self, reason: str) -> None:
        section = type(self).__name__.removesuffix("Settings").removesuffix("Inference").lower()
        raise InputError(f"{section}.{reason}")


@dataclass(kw_only=True)
class DataSettings(Section):
    validation: float = between(0, 0.5)
    withhold_masks: float = between(0, 1)
    max_faces: int = between(0, 10_000_000)
    face_size: int = between(32, 512)
    own_points: bool = required()
    scheme: str = one_of("largest", "first")


@dataclass(kw_only=True)
class AugmentSettings(Section):
    mirror: bool = required()
    roll: float = between(0, 180)
    stretch: float = between(0, 0.5)
    occlusion: float = between(0, 1)
    grey: float = between(0, 1)
    exposure: float = between(0, 2)
    blur: float = between(0, 1)
    low_resolution: float = between(0, 1)
    noise: float = between(0, 1)
    blink: float = between(0, 1)
    box_shift: float = between(0, 0.5)
    box_scale: float = between(0, 0.5)


@dataclass(kw_only=True)
class DescentSettings(Section):
    """How PyTorch trains a network."""

    optimiser: str = one_of("adam", "muon")
    rate: float = between(1e-6, 1)
    batch: int = between(2, 4096)
    epochs: float = between(0, 100_000)
    max_steps: int = between(1, 100_000_000)


@dataclass(kw_only=True)
class ExampleSettings(Section):
    """How much a network that trains without PyTorch is shown."""

    copies: int = between(1, 1000)
    max_examples: int = between(16, 10_000_000)
    epochs: float = between(0.01, 1000)

    def example_count(self, faces: int) -> int:
        return min(self.copies * max(faces, FEWEST_FACES), self.max_examples)
