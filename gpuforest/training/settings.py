"""The settings of a whole training run."""

from gpuforest.core.settings import Settings

__all__ = ["SCHEMA", "Settings"]

SCHEMA = Settings
