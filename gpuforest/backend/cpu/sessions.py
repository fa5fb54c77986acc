"""Running ONNX models with ONNX Runtime."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np


def import_runtime() -> Any:
    """ONNX Runtime, told not to report to its makers. It reads the variable as it is imported."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtime = import_module("onnxruntime")
    runtime.disable_telemetry_events()
    return runtime


def open_session(model: bytes) -> Callable[..., list[np.ndarray]]:
    """The model as a function that any thread may call.

    It works in the caller's thread alone: results then do not depend on the cores, and a fork loses no thread.
    """
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    inputs, outputs = ([value.name for value in values] for values in (session.get_inputs(), session.get_outputs()))
    return lambda *arrays: session.run(outputs, dict(zip(inputs, arrays, strict=True)))
