"""Check and time the CUDA backend with one command. It needs a checkout and a GPU, and no network.

python -m bench.gpu [PART ...] [--data DATA] [-o gpu.md]

Each part is a process of its own with a time limit, so one that fails or hangs does not stop the rest. Its rows are
printed, and added to the report, as they come. Without DATA the faces are drawn.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bench.common import ROOT
from bench.gpu.parts import CHECKS_SECONDS, FULL, PARTS, TINY, USUAL_SECONDS, Bench, seconds_for
from gpuforest.backend import get_backend
from gpuforest.core.errors import DeviceError


def run_part(command: list[str], seconds: float, show: Callable[[str], None]) -> str | None:
    """Why it failed, or None."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            [*command, "--scratch", scratch],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            process_group=0,
        )

        def stop() -> None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        timer, started = threading.Timer(seconds, stop), time.monotonic()
        timer.start()
        try:
            with process.stdout:
                for line in process.stdout:
                    show(line)
            process.wait()
        finally:
            timer.cancel()
            stop()
        if not process.returncode:
            return None
        errors.seek(0)
        print(last := errors.read()[-2000:].strip(), file=sys.stderr)
        return f"over {seconds:g} s" if time.monotonic() - started >= seconds else last.rpartition("\n")[2]


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--data", type=Path, help="a folder with 300w/common.json")
    parser.add_argument("--device", default="cuda")
    limits = f"{USUAL_SECONDS}, and {CHECKS_SECONDS} for tests and sanitizer"
    parser.add_argument("--seconds", type=float, help=f"the limit for each part (default: {limits})")
    parser.add_argument("--tiny", action="store_true", help="rehearse with a face or two; the figures mean nothing")
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu.md"))
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)  # Given to a part's own process.
    arguments = parser.parse_args(words)
    if unknown := sorted(set(arguments.parts) - set(PARTS)):
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    try:
        backend = get_backend(arguments.device)
    except DeviceError as reason:
        parser.error(str(reason))
    if arguments.scratch:
        PARTS[arguments.parts[0]](Bench(backend, arguments.data, TINY if arguments.tiny else FULL, arguments.scratch))
        return 0

    options = ["--device", arguments.device] + ["--tiny"] * arguments.tiny
    options += ["--data", str(arguments.data.resolve())] if arguments.data else []
    failures = 0
    with arguments.output.open("w") as report:

        def show(text: str) -> None:
            for file in sys.stdout, report:
                print(text, end="", file=file, flush=True)

        faces = f"{'real' if arguments.data else 'drawn'} faces{', as a rehearsal' * arguments.tiny}"
        show(f"On {backend.describe()}, and {os.cpu_count()} cores, with {faces}.\n")
        for part in arguments.parts or PARTS:
            started = time.monotonic()
            command = [sys.executable, "-m", "bench.gpu", part, *options]
            failure = run_part(command, arguments.seconds or seconds_for(part), show)
            outcome = "done" if failure is None else f"FAILED ({failure})"
            show(f"\n`{part}`: {outcome} in {time.monotonic() - started:.0f} s.\n")
            failures += failure is not None
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
