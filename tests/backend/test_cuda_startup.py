"""Every way in which CUDA can be missing or broken gives a DeviceError that says which."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from gpuforest.backend import get_backend
from gpuforest.backend.cuda import CudaBackend
from gpuforest.backend.cuda.source import joined_source
from gpuforest.backend.cuda.startup import ensure_writable_cache
from gpuforest.core.errors import DeviceError
from tests.harness.standin import cuda, functions


def failing(message):
    def fail(*arguments, **options):
        raise RuntimeError(message)

    return fail


def test_importing_the_backend_does_not_import_cupy(tmp_path):
    (tmp_path / "cupy.py").write_text("raise RuntimeError('imported')")
    code = "import gpuforest.backend.cuda as cuda; print('clean'); cuda.CudaBackend()"
    process = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, "PYTHONPATH": str(tmp_path), "CUPY_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert process.stdout == "clean\n"
    assert "DeviceError: CuPy is installed but cannot be imported (imported)" in process.stderr


def test_no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match=r"not installed.*gpuforest\[cuda13\]"):
        CudaBackend()


def test_no_driver(standin_cupy, caplog):
    standin_cupy.cuda.runtime.getDeviceCount = failing("cudaErrorInsufficientDriver")
    with pytest.raises(DeviceError, match=r"no NVIDIA driver.*cudaErrorInsufficientDriver"):
        get_backend("cuda")
    assert get_backend("auto").name == "cpu"
    assert "no NVIDIA driver" in caplog.text


def test_no_such_device(standin_cupy):
    with pytest.raises(DeviceError, match="no cuda:2: 2 GPUs found"):
        get_backend("cuda:2")


def test_a_card_that_cuda_13_dropped(standin_cupy):
    runtime = standin_cupy.cuda.runtime
    volta = runtime.getDeviceProperties(0) | {"major": 7}
    runtime.getDeviceProperties = lambda device: volta
    with pytest.raises(DeviceError, match=r"CUDA 13 does not support.*sm_70.*gpuforest\[cuda12\]"):
        CudaBackend()
    runtime.runtimeGetVersion = lambda: 12_090
    assert "sm_70" in CudaBackend().describe()


def test_a_kernel_does_not_compile(standin_cupy, monkeypatch):
    monkeypatch.setattr("gpuforest.backend.cuda.joined_source", lambda: joined_source() + "#error planted")
    with pytest.raises(DeviceError, match=r"(?s)do not compile for Emulated GPU.*planted"):
        CudaBackend()


def test_a_kernel_does_not_run(standin_cupy, monkeypatch):
    monkeypatch.setattr(cuda.RawKernel, "__call__", failing("CUDA_ERROR_NO_BINARY_FOR_GPU"))
    with pytest.raises(DeviceError, match=r"does not run.*NO_BINARY"):
        CudaBackend()


def test_a_kernel_does_nothing(standin_cupy, monkeypatch):
    monkeypatch.setattr(cuda.RawKernel, "__call__", lambda *arguments: None)
    with pytest.raises(DeviceError, match="1000 wrong leaves"):
        CudaBackend()


def test_the_tensor_cores_take_their_operands_in_another_order(standin_cupy, monkeypatch):
    launch = cuda.RawKernel.__call__

    def with_rows_swapped(self, grid, block, arguments):
        if self._name == "convolve_half":
            arguments[2][:2] = arguments[2][1::-1].copy()
        launch(self, grid, block, arguments)

    monkeypatch.setattr(cuda.RawKernel, "__call__", with_rows_swapped)
    with pytest.raises(DeviceError, match="wrong sums"):
        CudaBackend()


def test_no_cublas(standin_cupy, monkeypatch):
    monkeypatch.setitem(functions.ALLOWED, "matmul", failing("libcublas.so.13 was not found"))
    with pytest.raises(DeviceError, match=r"`ctk` extra.*libcublas"):
        CudaBackend()


def test_auto_takes_a_gpu_that_works(cuda_backend):
    assert get_backend("auto") is get_backend("cuda") is cuda_backend


def test_a_cache_that_cannot_be_written_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "cache"))
    ensure_writable_cache()
    assert os.environ["CUPY_CACHE_DIR"] == str(tmp_path / "cache")
    (tmp_path / "file").touch()
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "file" / "cache"))
    ensure_writable_cache()
    assert Path(os.environ["CUPY_CACHE_DIR"]).is_dir()
