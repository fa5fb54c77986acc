from pathlib import Path

import pytest

from gpuforest.batch.inputs import Inputs


def sources(*paths):
    return [item.source for item in Inputs(paths)]


def test_folders_are_walked_in_order_and_other_files_counted():
    wanted = ["p/a.webp", "p/b/c/d.JPG", "p/b/e.mov", "p/c.heic", "p/d.jpg/e.tiff"]
    for name in [*reversed(wanted), "p/notes.txt", "p/._a.webp", "p/.cache/a.jpg", "p/b/page.pdf"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    inputs = Inputs(["p/"])
    assert [item.source for item in inputs] == wanted
    assert inputs.passed_over == 4


def test_links_are_followed_but_not_in_circles(make_photos):
    make_photos("p/a.jpg", "q/b.jpg")
    for link, target in {"p/loop": "../p", "p/more": "../q", "p/z.jpg": "gone.jpg"}.items():
        Path(link).symlink_to(target)
    found = [(item.source, item.error) for item in Inputs(["p"])]
    assert found == [
        ("p/a.jpg", None),
        ("p/more/b.jpg", None),
        ("p/z.jpg", "p/z.jpg: No such file or directory"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "b, #1.jpg\nsub/a.jpg",
        "\ufeffb, #1.jpg\r\n\r\n  sub\\a.jpg \r\n",
        '"b, #1.jpg"\n"./sub/a.jpg"\n',
        "p/b, #1.jpg\np/sub\n",
    ],
)
def test_a_list_file_as_people_save_it(make_photos, text):
    make_photos("p/b, #1.jpg", "p/sub/a.jpg")
    Path("p/list.TXT").write_bytes(text.encode())
    assert sources("p/list.TXT") == ["p/b, #1.jpg", "p/sub/a.jpg"]


def test_a_listed_name_that_fits_no_file_or_two_is_an_error(make_photos):
    make_photos("a.jpg", "p/a.jpg")
    Path("p/list.txt").write_text("a.jpg\nb.jpg\n")
    both, neither = Inputs(["p/list.txt"])
    assert "could be p/a.jpg or a.jpg" in both.error
    assert "no such file" in neither.error
