"""The GPU's benchmarks cannot be tried without a card, so they run here at a tiny size. No time is checked."""

from bench import gpu
from tests.small_models import SMALL


def test_the_gpu_benchmarks_run_and_name_the_device(tmp_path, capsys):
    gpu.benchmarks("cpu", None, 16, {preset: SMALL[preset] for preset in ("paper", "fast")}, tmp_path)
    report = capsys.readouterr().out
    assert "On CPU" in report
    assert all(f"| `{name}` |" in report for name in ("points", "fast", "accurate", "paper"))
    assert "Decoding alone" in report
