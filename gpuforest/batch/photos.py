"""The work on a chunk of photos."""

from gpuforest.batch.inputs import Input, content_digest
from gpuforest.batch.job import Result, Tally
from gpuforest.batch.worker import STOPS_THE_RUN, Worker, failure
from gpuforest.core.errors import InputError
from gpuforest.faces.records import face_records
from gpuforest.io.images import read_image
from gpuforest.io.results.jsonl import encode_line
from gpuforest.streaming import pipeline


def work_on_photos(worker: Worker, chunk: list[Input]) -> list[Result]:
    try:
        return _together(worker, chunk)
    except STOPS_THE_RUN:
        raise
    except Exception as error:
        if len(chunk) == 1:
            return [failure(chunk[0], worker.blame(chunk[0], error))]
    # Nothing says which photo was the cause, so each is tried alone.
    return [result for item in chunk for result in work_on_photos(worker, [item])]


def _together(worker: Worker, chunk: list[Input]) -> list[Result]:
    digests: dict[int, str] = {}

    def load(item: Input) -> pipeline.Loaded:
        worker.check_stop()
        if item.error:
            raise InputError(item.error)
        path = worker.job.base / item.source
        digests[item.index] = content_digest(path)  # First, so that a change while it is decoded shows next time.
        image = read_image(path)
        return pipeline.Loaded(item.source, image, worker.boxes(item, image))

    results: list[Result] = []

    def describe(batch: pipeline.Batch) -> None:
        records = [] if batch.faces is None else face_records(batch.faces)
        for entry in batch.entries:
            item = chunk[len(results)]
            if isinstance(entry, InputError):
                results.append(failure(item, worker.blame(item, entry)))
                continue
            assert batch.faces is not None
            loaded, rows = entry
            picture = worker.picture(item, loaded.image, batch.faces[rows], records[rows])
            files = [worker.files.write(folder, picture.stem, ending, data) for folder, ending, data in picture.files]
            tally = Tally(inputs=1, images=1, faces=len(picture.records))
            results.append(Result(item, encode_line(picture.head, picture.records), tally, files, digests[item.index]))

    for batch in pipeline.predict_batches(worker.model, chunk, load, **worker.job.detection):
        describe(batch)
        del batch  # Its pixels go before the next ones are decoded.
    return results
