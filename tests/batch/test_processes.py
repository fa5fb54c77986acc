"""Real processes and a bundled model: a killed run, and a cluster that loses a worker."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpuforest.batch.output import Output
from gpuforest.cli import main

COMMAND = ["predict", "list.txt", "--model", "points", "--device", "cpu", "--cropped"]


@pytest.fixture
def unbroken(make_photos):
    from gpuforest import load

    names = [f"p/{number}.png" for number in range(7)]
    make_photos(*names)
    Path("p/3.png").write_bytes(b"")
    Path("list.txt").write_text("\n".join(names * (4 * load("points", "cpu").batch_size)))
    assert main([*COMMAND, "-o", "whole"]) == 1
    return Path("whole/faces.jsonl").read_bytes()


def test_a_killed_run_resumes(unbroken):
    results = Path("out/faces.jsonl")
    with subprocess.Popen([sys.executable, "-m", "gpuforest", *COMMAND, "-o", "out", "--threads", "1"]) as run:
        while run.poll() is None and not (results.exists() and results.stat().st_size):
            time.sleep(0.005)
        run.kill()
    assert 0 < results.stat().st_size < len(unbroken)
    assert main([*COMMAND, "-o", "out"]) == 1
    assert results.read_bytes() == unbroken


def test_a_cluster_writes_the_same_files_and_reruns(make_photos, make_video, contents):
    pytest.importorskip("distributed")
    make_photos("p/c.png", "p/d.png")
    make_video("p/e.mp4", [[(10, 10)]] * 3)
    command = ["predict", "p", "--device", "cpu", "--cropped", "--masks", "--overlays", "--format", "pts"]
    assert main([*command, "-o", "out"]) == 0
    make_photos("p/a.png")
    make_video("p/b.mp4", [[(20, 10)]] * 3)
    assert main([*command, "-o", "out", "--scheduler", "local", "--workers", "1"]) == 0
    assert main([*command, "-o", "whole"]) == 0
    assert contents("out") == contents("whole")


def test_a_cluster_that_loses_a_worker_gives_the_same_records(unbroken, monkeypatch):
    psutil = pytest.importorskip("psutil")
    pytest.importorskip("distributed")
    from gpuforest.batch import cluster

    local_cluster, add = cluster.local_cluster, Output.add
    clusters, hosts = [], set()

    def kill_a_worker_once(*arguments):
        if not hosts:
            workers = [psutil.Process(nanny.pid) for nanny in clusters[0].workers.values()]
            sockets = [socket for process in (psutil.Process(), *workers) for socket in process.net_connections()]
            hosts.update(socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN)
            os.kill(workers[0].pid, signal.SIGKILL)
        add(*arguments)

    monkeypatch.setattr(cluster, "local_cluster", lambda *given: clusters.append(local_cluster(*given)) or clusters[0])
    monkeypatch.setattr(Output, "add", kill_a_worker_once)
    assert main([*COMMAND, "-o", "out", "--scheduler", "local", "--workers", "2", "--threads", "1"]) == 1
    assert Path("out/faces.jsonl").read_bytes() == unbroken
    assert hosts == {"127.0.0.1"}
