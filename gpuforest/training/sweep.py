"""Sweeps: one run for each combination of settings, started by any of Hydra's launchers."""

import json
import logging
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from gpuforest.core.errors import GpuforestError
from gpuforest.evaluation import format_table
from gpuforest.io.atomic import atomic_write
from gpuforest.io.text import read_json
from gpuforest.training.config import checked, literal, own_hydra, search_path
from gpuforest.training.run import Sources, run

logger = logging.getLogger(__name__)
RESULT = "result.json"


def _run_one(sources: Sources, sweep_id: str, config: DictConfig) -> None:
    """It may run on another machine, so it reports through a file."""
    job = HydraConfig.get()
    folder = Path(job.runtime.output_dir)
    result = {"sweep": sweep_id, "overrides": list(job.overrides.task)}
    try:
        result["figures"] = run(sources, checked(config), folder / "model.npz").training["validation"]
    except GpuforestError as error:
        result["error"] = str(error)
    with atomic_write(folder / RESULT) as file:
        file.write(json.dumps(result, indent=1).encode())


def sweep(sources: Sources, overrides: Sequence[str], folder: Path, config_dir: Path | None = None) -> tuple[str, int]:
    """Train into `folder/0`, `folder/1` and so on. Gives the table that compares the runs, and how many failed."""
    sweep_id = os.urandom(8).hex()
    arguments = [
        "hydra.mode=MULTIRUN",
        "hydra/job_logging=none",
        "hydra/hydra_logging=none",
        "hydra.output_subdir=null",
        "hydra.job.chdir=false",
        f"hydra.sweep.dir={literal(str(folder.resolve()))}",
        *search_path(config_dir),
        *sources.overrides(overrides),
    ]
    # Not `hydra.main`: it reads the process's own arguments, with a parser that Python 3.14 refuses.
    with own_hydra() as hydra:
        hydra.multirun("config", partial(_run_one, sources, sweep_id), arguments)
    files = sorted(folder.glob(f"*/{RESULT}"), key=lambda path: (len(path.parent.name), path.parent.name))
    results = {path.parent.name: result for path in files if (result := read_json(path))["sweep"] == sweep_id}
    common = set.intersection(*(set(result["overrides"]) for result in results.values()))
    rows, failures = {}, []
    for number, result in results.items():
        name = " ".join([number, *(override for override in result["overrides"] if override not in common)])
        failures += [f"{name} failed: {result['error']}"] if "error" in result else []
        for data, figures in result.get("figures", {}).items():
            rows[f"{name} on {data}" if len(result["figures"]) > 1 else name] = figures
    table = "\n".join([format_table(rows) if rows else "No faces were held out, so there are no figures.", *failures])
    with atomic_write(folder / "comparison.txt") as file:
        file.write(f"{table}\n".encode())
    return table, len(failures)
