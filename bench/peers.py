"""The other side of the comparisons. It runs in the peers' environment, or ours, and so imports late.

python bench/peers.py serve NAME FACES.npz    time one pass over the faces for each line of input
python bench/peers.py folder PHOTOS CORES     dlib's detector and predictor over a folder
python bench/peers.py decode PHOTOS CORES     decode a folder as gpuforest does, and no more
python bench/peers.py video CLIP              MediaPipe's seconds on a clip, without its start and the decoding
python bench/peers.py train TRAIN.xml TEST.xml OUT.npy [dlib's options as NAME=VALUE]
python bench/peers.py predict TEST.xml OUT.npy
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import Pool
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

DLIB_MODEL = "/usr/share/dlib/shape_predictor_68_face_landmarks.dat"  # Debian's libdlib-data.


def one_pass(name, images, boxes):
    """A function that finds the points of every face, and gives how many it found."""
    if name == "dlib":
        import dlib

        predictor, rectangles = dlib.shape_predictor(DLIB_MODEL), [dlib.rectangle(*map(int, box[0])) for box in boxes]
        return lambda: len([predictor(*face) for face in zip(images, rectangles, strict=True)])
    if name == "mediapipe":
        from mediapipe import solutions

        # With this threshold it never drops a track, and so never pays for its detector.
        mesh = solutions.face_mesh.FaceMesh(max_num_faces=1, min_tracking_confidence=0.0)
        return lambda: sum(bool(mesh.process(image).multi_face_landmarks) for image in images)
    import gpuforest

    model_name, calls = name.split()
    model = gpuforest.load(model_name, "cpu")
    if calls == "singly":
        return lambda: sum(len(model.predict(*face)) for face in zip(images, boxes, strict=True))
    return lambda: len(model.predict(images, boxes))


def serve(name, path):
    with np.load(path) as faces:
        sides, boxes = faces["sides"], list(faces["boxes"])
    pixels = np.split(np.asarray(np.memmap(Path(path).with_suffix(".pixels"), mode="r")), np.cumsum(3 * sides**2)[:-1])
    images = [image.reshape(side, side, 3) for image, side in zip(pixels, sides, strict=True)]
    run = one_pass(name, images, boxes)
    for _ in sys.stdin:
        started = time.perf_counter()
        found = run()
        print(found / (time.perf_counter() - started), flush=True)


def dlib_photos(paths):
    import dlib

    detector, predictor, lines = dlib.get_frontal_face_detector(), dlib.shape_predictor(DLIB_MODEL), []
    for path in paths:
        image = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
        shapes = [predictor(image, box) for box in detector(image, 0)]
        lines.append(json.dumps([[(part.x, part.y) for part in shape.parts()] for shape in shapes]))
    return lines


def folder(photos, cores):
    paths, cores = sorted(Path(photos).glob("*.jpg")), int(cores)
    with Pool(cores) as pool:
        for lines in pool.map(dlib_photos, [paths[core::cores] for core in range(cores)]):
            print(*lines, sep="\n")


def decode(photos, cores):
    from gpuforest.io.images import read_image

    with ThreadPoolExecutor(int(cores)) as pool:
        print(sum(pool.map(lambda path: len(read_image(path)), Path(photos).glob("*.jpg"))))


def video(path):
    from mediapipe import solutions

    mesh, clip, seconds = solutions.face_mesh.FaceMesh(max_num_faces=1), cv2.VideoCapture(path), 0.0
    while (frame := clip.read()[1]) is not None:
        frame = cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        started = time.perf_counter()
        mesh.process(frame)
        seconds += time.perf_counter() - started
    print(seconds)


def train(training, test, output, *changes):
    import dlib

    options = dlib.shape_predictor_training_options()
    for name, value in (change.split("=") for change in changes):
        setattr(options, name, json.loads(value))
    dlib.train_shape_predictor(training, output + ".dat", options)
    predict(test, output, output + ".dat")


def predict(test, output, model=DLIB_MODEL):
    import dlib

    predictor, points = dlib.shape_predictor(model), []
    for image in ElementTree.parse(test).iter("image"):
        left, top, width, height = (int(image[0].get(side)) for side in ("left", "top", "width", "height"))
        shape = predictor(dlib.load_rgb_image(image.get("file")), dlib.rectangle(left, top, left + width, top + height))
        points.append([(part.x, part.y) for part in shape.parts()])
    np.save(output, points)


if __name__ == "__main__":
    {job.__name__: job for job in (serve, folder, decode, video, train, predict)}[sys.argv[1]](*sys.argv[2:])
