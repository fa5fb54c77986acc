"""`python -m bench.gpu` is rehearsed from start to end on the stand-in, at a tiny size. No time is checked."""

import os
import subprocess
import sys

import pytest

from bench.common import ROOT
from bench.gpu.parts import MODELS, PARTS, TINY
from tests.harness import emulator

# Each process imports this as `cupy`. One that then turns to the network ends at once.
STAND_IN = """
import os, sys
from tests.harness import standin

sys.modules["cupy"] = standin.make_cupy()
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
"""


@pytest.fixture
def rehearse(tmp_path):
    if reason := emulator.missing_tool():
        pytest.skip(reason)
    (tmp_path / "cupy.py").write_text(STAND_IN)

    def run(*words):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [tmp_path, ROOT]))}
        command = [sys.executable, "-m", "bench.gpu", "--tiny", "-o", tmp_path / "gpu.md", *words]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert (tmp_path / "gpu.md").read_text() == done.stdout
        return done

    return run


def test_every_part_runs_and_the_report_names_the_device(rehearse):
    done = rehearse("--seconds", "600")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("On Emulated GPU")
    assert all(f"`{part}`: done" in done.stdout for part in PARTS)
    assert all(done.stdout.count(f"| `{name}` |") >= 4 for name in MODELS)
    assert done.stdout.count(" passed") == TINY.test_processes


def test_it_goes_on_past_a_part_that_fails(rehearse, tmp_path):
    done = rehearse("latency", "sanitizer", "--data", tmp_path)
    assert done.returncode == 1
    assert "`latency`: FAILED (" in done.stdout
    assert "common.json" in done.stdout
    assert "`sanitizer`: done" in done.stdout


def test_a_part_is_stopped_at_its_limit(rehearse):
    assert "`latency`: FAILED (over 0.01 s)" in rehearse("latency", "--seconds", "0.01").stdout


def test_the_files_that_it_needs_can_be_taken_to_a_borrowed_card():
    files = [path for folder in ("bench", "conf", "gpuforest", "tests") for path in (ROOT / folder).rglob("*.*")]
    assert 0 < sum(path.stat().st_size for path in files if "__pycache__" not in path.parts) < 64e6
