"""The types and limits of every setting. Their values and meanings are in `conf/`."""

from dataclasses import dataclass, field, fields
from typing import Any

from gpuforest.errors import InputError


def between(low: float, high: float) -> Any:
    return field(metadata={"range": (low, high)})


def one_of(*choices: str) -> Any:
    return field(metadata={"choices": choices})


@dataclass
class Section:
    """Checks itself when it is built, whether from Hydra or from a model file."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            for item in value if isinstance(value, list) else [value]:
                low, high = setting.metadata.get("range", (None, None))
                if low is not None and not low <= item <= high:
                    self.refuse(f"{setting.name} must be from {low} to {high}, not {item}")
                if item not in setting.metadata.get("choices", [item]):
                    self.refuse(f"{setting.name} must be one of {', '.join(setting.metadata['choices'])}, not {item}")
        self.check()

    def check(self) -> None:
        """Limits that join several settings."""

    def refuse(self, reason: str) -> None:
        raise InputError(f"{type(self).__name__.removesuffix('Settings').lower()}.{reason}")


@dataclass
class DataSettings(Section):
    validation: float = between(0, 0.5)
    withhold_masks: float = between(0, 1)
    max_faces: int = between(0, 10_000_000)
    face_size: int = between(32, 512)


@dataclass
class AugmentSettings(Section):
    mirror: bool
    roll: float = between(0, 180)
    stretch: float = between(0, 0.5)
    occlusion: float = between(0, 1)
    grey: float = between(0, 1)
    exposure: float = between(0, 2)
    blur: float = between(0, 1)
    low_resolution: float = between(0, 1)
    noise: float = between(0, 1)
    box_shift: float = between(0, 0.5)
    box_scale: float = between(0, 0.5)


@dataclass
class GlomfaceSettings(Section):
    size: int = between(32, 512)
    face_size: int = between(16, 512)
    trunk: list[int] = between(4, 512)
    patch_channels: list[int] = between(4, 512)
    patch_size: int = between(0, 64)
    width: int = between(4, 1024)
    memory: int = between(4, 4096)
    part_widths: list[int] = between(4, 4096)
    levels: int = between(2, 5)
    iterations: int = between(1, 8)
    part_whole: bool
    residual: bool
    optimiser: str = one_of("adam", "muon")
    rate: float = between(1e-6, 1)
    batch: int = between(2, 4096)
    epochs: float = between(0, 100_000)
    max_steps: int = between(1, 100_000_000)

    def check(self) -> None:
        if self.trunk and (len(self.trunk) != 4 or self.size % 16):
            self.refuse("trunk needs four widths, and a size that is a multiple of 16")
        if not self.trunk and (len(self.patch_channels) != 3 or 0 < self.patch_size < 30):
            self.refuse("patch_channels needs three widths, and a patch_size of at least 30")
        if len(self.part_widths) != 4:
            self.refuse("part_widths needs four widths: group, region, neighbourhood and point")
