"""Time each data reader, and the checks that training runs first, on small and large made-up data sets.

python -m bench.readers [--faces 3000 30000]
"""

import argparse
import tempfile
import time
from pathlib import Path

from bench import label_files
from gpuforest.checks import require_usable
from gpuforest.io.datasets import read_dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faces", type=int, nargs="+", default=[3000, 30000])
    counts = parser.parse_args().faces
    print("| Format | Points | Faces | Read (s) | Read (µs a face) | Check (s) |\n|---|---|---|---|---|---|")
    for name, (write, scheme) in label_files.FORMATS.items():
        for count in counts:
            with tempfile.TemporaryDirectory() as folder:
                label_files.write_photos(Path(folder), count)
                path = write(Path(folder), label_files.made_up_points(scheme, count))
                start = time.perf_counter()
                dataset = read_dataset(path)
                read = time.perf_counter() - start
                require_usable(dataset)
                check = time.perf_counter() - start - read
            row = f"{len(dataset.scheme)} | {len(dataset.samples):,} | {read:.2f} | {1e6 * read / count:.0f}"
            print(f"| {name} | {row} | {check:.2f} |", flush=True)


if __name__ == "__main__":
    main()
