"""The settings of a whole training run."""

from dataclasses import dataclass, make_dataclass
from typing import TYPE_CHECKING, Any

from gpuforest.core.errors import InputError
from gpuforest.core.settings import AugmentSettings, DataSettings, DescentSettings, Section, between, one_of, required
from gpuforest.stages import STAGES, order_fault


@dataclass(kw_only=True)
class Settings(Section):
    """`SCHEMA` adds a section for each kind of stage."""

    name: str
    seed: int = between(0, 2**32 - 1)
    stages: list[str] = one_of(*STAGES)
    data: DataSettings = required()
    augment: AugmentSettings = required()

    if TYPE_CHECKING:

        def __getattr__(self, kind: str) -> Any: ...

    @property
    def plan(self) -> list[tuple[str, Any]]:
        """The kind and the settings of each stage to train."""
        return [(kind, getattr(self, kind)) for kind in self.stages]

    @property
    def needs_pytorch(self) -> bool:
        return any(isinstance(section, DescentSettings) for _, section in self.plan)

    def check(self) -> None:
        if reason := order_fault(self.plan):
            self.refuse(f"stages: {reason}")

    def refuse(self, reason: str) -> None:
        raise InputError(reason)


SCHEMA = make_dataclass(
    "SCHEMA", [(kind, stage.settings_type) for kind, stage in STAGES.items()], bases=(Settings,), kw_only=True
)
SCHEMA.__module__ = __name__  # So that settings can be pickled.
