"""The work on one chunk of a job: some photos, or one video. Threads and Dask workers run the same code."""

import threading
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gpuforest.batch.inputs import Input
from gpuforest.batch.job import Job, ModelFacts, Result
from gpuforest.batch.photos import work_on_photos
from gpuforest.batch.worker import Worker
from gpuforest.core.threads import default_threads, in_order
from gpuforest.model import Model


class Threads:
    """The engine of a single process."""

    def __init__(self, model: Model, threads: int | None = None) -> None:
        self._model, self._threads = model, threads or default_threads()
        self.facts = ModelFacts.of(model)

    def run(self, job: Job, chunks: Iterable[list[Input]]) -> Generator[list[Result]]:
        stop = threading.Event()
        pool = ThreadPoolExecutor(self._threads, "gpuforest-batch")
        work = partial(work_on, self._model, job, stop=stop)
        try:
            yield from in_order(partial(pool.submit, work), chunks, 4 * self._threads)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def work_on(model: Model, job: Job, chunk: list[Input], stop: threading.Event | None = None) -> list[Result]:
    """It writes only drafts and checkpoints, so doing it twice does no harm."""
    worker = Worker(model, job, stop or threading.Event())
    if not chunk[0].is_video:
        return work_on_photos(worker, chunk)
    # Imported here, as loading FFmpeg would slow the start of every run on photos.
    from gpuforest.batch.videos import work_on_video

    return [work_on_video(worker, chunk[0])]
