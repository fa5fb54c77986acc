"""Running a job's chunks on Dask. Workers must see the inputs, the model and the output at the same paths."""

import logging
import os
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from gpuforest import __version__
from gpuforest.backend import get_backend
from gpuforest.batch.engine import work_on
from gpuforest.batch.folder import DRAFTS
from gpuforest.batch.inputs import Input
from gpuforest.batch.job import Job, ModelFacts, Result
from gpuforest.core.errors import GpuforestError, InputError
from gpuforest.core.threads import in_order
from gpuforest.model import Model, load

try:
    import distributed
    from dask.system import CPU_COUNT
except ImportError:
    raise GpuforestError("--scheduler needs Dask: pip install 'gpuforest[dask]'") from None

_LOOPBACK = "127.0.0.1"
_SECONDS_TO_WAIT_FOR_A_WORKER = 600
# Ctrl-C reaches every process of a terminal. The run closes its workers itself, without their tracebacks.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
_loading = threading.Lock()


class Cluster:
    """The engine of a Dask cluster. Each worker loads the model once; only paths and lines travel."""

    def __init__(self, client: distributed.Client, model: str, device: str) -> None:
        self._client, self._device = client, device
        self._model = str(Path(model).absolute()) if Path(model).is_file() else model
        if not client.nthreads():
            logging.getLogger(__name__).info("Waiting for a worker to join the cluster")
            client.wait_for_workers(1, _SECONDS_TO_WAIT_FOR_A_WORKER)
        facts = client.submit(_facts, self._model, device, pure=False).result()
        self.facts: ModelFacts = replace(facts, device=f"{len(client.nthreads())} Dask workers ({facts.device})")

    def run(self, job: Job, chunks: Iterable[list[Input]]) -> Generator[list[Result]]:
        expected = (__version__, self.facts.fingerprint)

        def submit(chunk: list[Input]) -> Any:
            # Dask would search a list for futures, item by item. It leaves a class of ours alone.
            task = _Task(self._model, self._device, expected, job, chunk)
            return self._client.submit(task, key=f"input-{chunk[0].index}-{os.urandom(8).hex()}")

        try:
            yield from in_order(submit, chunks, 4 * max(sum(self._client.nthreads().values()), 4))
        except distributed.KilledWorker as error:
            raise ConnectionError(f"workers keep dying on the chunk that starts at {error.task}") from None
        except CancelledError:
            raise ConnectionError("the connection to the Dask scheduler was lost") from None


class _Task:
    def __init__(self, model: str, device: str, expected: tuple[str, str], job: Job, chunk: list[Input]) -> None:
        self._model, self._device, self._expected, self._job, self._chunk = (
            model,
            device,
            expected,
            job,
            chunk,
        )

    def __call__(self) -> list[Result]:
        with _loading:
            model = _load_once(self._model, self._device, self._expected[1])
        if (__version__, model.fingerprint) != self._expected:
            raise InputError(f"a worker has another version of gpuforest, or of the model {self._model}")
        if not (self._job.folder / DRAFTS).is_dir():
            raise InputError(f"a worker cannot see {self._job.folder}; the cluster needs a shared file system")
        return work_on(model, self._job, self._chunk)


@lru_cache(maxsize=2)
def _load_once(model: str, device: str, fingerprint: str) -> Model:
    """The fingerprint is part of the key, as workers outlive jobs and the file may be trained anew."""
    return load(model, device)


def _facts(model: str, device: str) -> ModelFacts:
    return ModelFacts.of(load(model, device))


@contextmanager
def connect(address: str, model: str, device: str, workers: int | None, threads: int | None) -> Generator[Cluster]:
    """The cluster at `address`; or for "local", one that lasts as long as this context."""
    dask_log = logging.getLogger("distributed")
    with ExitStack() as stack:
        stack.callback(dask_log.setLevel, dask_log.level)
        dask_log.setLevel(logging.ERROR)
        scheduler = stack.enter_context(local_cluster(device, workers, threads)) if address == "local" else address
        try:
            client = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        yield Cluster(client, model, device)


def local_cluster(device: str, workers: int | None = None, threads: int | None = None) -> distributed.SpecCluster:
    """By default a worker for each GPU, or with no GPU for each eight cores.

    A Dask scheduler runs whatever it is sent, so this one listens on the loopback address alone, and
    takes only callers that hold its throwaway certificate.
    """
    gpus = _gpus(device)

    workers = workers or len(gpus) or max(1, CPU_COUNT // 8)
    share = max(1, CPU_COUNT // workers)
    security = distributed.Security.temporary()
    private = {
        "host": _LOOPBACK,
        "protocol": "tls",
        "security": security,
        "dashboard": False,
        "dashboard_address": f"{_LOOPBACK}:0",  # Dask opens this port even with no dashboard.
    }
    specs = {}
    for number in range(workers):
        environment = {"NUMBA_NUM_THREADS": str(share)}
        if gpus:
            environment["CUDA_VISIBLE_DEVICES"] = gpus[number % len(gpus)]
        options = {
            "nthreads": threads or max(2, share),
            "memory_limit": 0,
            "env": environment,
            "preload": [_IGNORE_CTRL_C],
            "silence_logs": logging.ERROR,
        }
        specs[number] = {"cls": distributed.Nanny, "options": private | options}
    scheduler = {"cls": distributed.Scheduler, "options": private | {"port": 0}}
    return distributed.SpecCluster(specs, scheduler, security=security, silence_logs=logging.ERROR)


def _gpus(device: str) -> list[str]:
    """The GPUs to share out, as CUDA_VISIBLE_DEVICES names them. None where one device was asked for."""
    if device not in ("auto", "cuda") or (backend := get_backend(device)).name == "cpu":
        return []
    count = backend.xp.cuda.runtime.getDeviceCount()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(number) for number in range(count)]
