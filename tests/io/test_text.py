import pytest

from gpuforest.core.errors import InputError
from gpuforest.io.text import read_json, read_text


@pytest.mark.parametrize("saved", [b"a\n\xc3\xa9\n", b"\xef\xbb\xbfa\r\n\xc3\xa9\r\n", b"a\r\xc3\xa9\r"])
def test_byte_order_marks_and_line_endings_do_not_change_the_text(tmp_path, saved):
    (tmp_path / "a.txt").write_bytes(saved)
    assert read_text(tmp_path / "a.txt") == "a\né\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_in_any_unicode_encoding(tmp_path, encoding):
    (tmp_path / "a.json").write_text('{"é": 1}', encoding=encoding)
    assert read_json(tmp_path / "a.json") == {"é": 1}


@pytest.mark.parametrize(
    ("read", "saved", "cause"),
    [
        (read_text, None, "No such file"),
        (read_json, None, "No such file"),
        (read_text, "é".encode("utf-16"), "not UTF-8"),
        (read_json, b'{\n"a": 1,,}', "line 2"),
        (read_json, b"[" * 200_000, "not valid JSON"),
    ],
    ids=["missing text", "missing JSON", "UTF-16", "syntax", "nesting"],
)
def test_errors_name_the_file_and_the_cause(tmp_path, read, saved, cause):
    if saved is not None:
        (tmp_path / "labels").write_bytes(saved)
    with pytest.raises(InputError, match=f"labels.*{cause}"):
        read(tmp_path / "labels")
