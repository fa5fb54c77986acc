"""What `gpuforest info` says of the installed libraries."""

import av
import pytest

from gpuforest.cli import main
from gpuforest.io import images


@pytest.mark.parametrize("rival", ["onnxruntime-gpu", "opencv-contrib-python"])
def test_wheels_that_overwrite_each_other_are_named(tmp_path, monkeypatch, capsys, rival):
    assert main(["info", "--device", "cpu"]) == 0
    assert f"{rival} overwrite" not in capsys.readouterr().out
    record = tmp_path / f"{rival.replace('-', '_')}-9.9.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {rival}\nVersion: 9.9\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["info", "--device", "cpu"]) == 0
    assert f" and {rival} overwrite each other's files" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("module", "name", "broken", "reason"),
    [
        (av, "open", lambda file: None, "TypeError"),
        (images, "as_image", lambda array: array[..., ::-1], "an image was decoded wrongly"),
    ],
)
def test_a_broken_decoder_fails_the_self_check(monkeypatch, capsys, module, name, broken, reason):
    monkeypatch.setattr(module, name, broken)
    assert main(["info", "--device", "cpu"]) == 1
    assert f"failed: {reason}" in capsys.readouterr().out
