import sys

import numpy as np

from gpuforest import __version__
from gpuforest.backend import get_backend
from gpuforest.cli import main


def info(capsys, *arguments):
    status = main(["info", *arguments])
    output = capsys.readouterr()
    return status, dict(line.split(None, 1) for line in output.out.splitlines()), output.err


def test_info_names_the_gpu(cuda_backend, capsys):
    status, rows, _ = info(capsys)
    assert (status, rows["self-check"]) == (0, "passed")
    assert (rows["gpuforest"], rows["numpy"]) == (__version__, np.__version__)
    assert rows["device"] == f"cuda:0 ({cuda_backend.describe()})"


def test_info_says_why_cuda_is_not_in_use(standin_cupy, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cupy", None)
    status, rows, _ = info(capsys)
    assert (status, rows["self-check"]) == (0, "passed")
    assert rows["cuda"].startswith("not in use: CuPy is not installed")
    assert rows["device"].startswith("cpu")


def test_info_refuses_a_device_that_does_not_exist(standin_cupy, capsys):
    status, rows, error = info(capsys, "--device", "cuda:7")
    assert status == 2
    assert "there is no cuda:7" in error
    assert "self-check" not in rows


def test_info_fails_when_a_kernel_is_wrong(monkeypatch, capsys):
    monkeypatch.setattr(get_backend("cpu").kernels, "traverse", lambda *arrays: arrays[-1].fill(0))
    status, rows, _ = info(capsys, "--device", "cpu")
    assert status == 1
    assert "wrong leaves" in rows["self-check"]
