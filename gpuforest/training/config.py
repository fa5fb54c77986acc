"""Composing the training settings with Hydra."""

import threading
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from gpuforest.core.errors import InputError
from gpuforest.training.settings import SCHEMA, Settings

# The wheel holds `conf` inside the package, and a checkout beside it.
CONF = next(path for path in (folder / "conf" for folder in Path(__file__).parents[1:3]) if path.is_dir())
ConfigStore.instance().store("gpuforest_schema", SCHEMA)
_hydra_lock = threading.Lock()


def literal(text: str) -> str:
    """Any text as a value that Hydra's grammar leaves as it is."""
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def search_path(config_dir: Path | None) -> list[str]:
    """The override that lets Hydra find the presets in a user's folder."""
    if config_dir is None:
        return []
    if not config_dir.is_dir():
        raise InputError(f"there is no config folder {config_dir}")
    return [f"hydra.searchpath=[{literal(f'file://{config_dir.resolve()}')}]"]


@contextmanager
def own_hydra() -> Generator[Any]:
    """Hydra to ourselves, set to our configs, even inside a program that uses it too, with its errors as ours."""
    with _hydra_lock:
        theirs, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
        try:
            with initialize_config_dir(str(CONF), "gpuforest", version_base="1.3"):
                yield GlobalHydra.instance().hydra
        except (HydraException, OmegaConfBaseException, YAMLError, UnicodeError) as error:
            lines = str(error.__cause__ if isinstance(error.__cause__, OmegaConfBaseException) else error)
            lines = lines.split("Config search path:")[0].split("To append to your config")[0]
            if "Key 'preset' not in" in lines:
                lines = "the very first line of a preset's file must be: # @package _global_"
            raise InputError(f"bad setting: {' '.join(lines.split())}") from None
        finally:
            GlobalHydra.instance().hydra = theirs


def compose_settings(overrides: Sequence[str] = (), config_dir: Path | None = None) -> Settings:
    with own_hydra():
        return checked(compose("config", [*search_path(config_dir), *overrides]))


def checked(config: DictConfig) -> Settings:
    return cast(Settings, OmegaConf.to_object(config))
