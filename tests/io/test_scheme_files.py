import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuforest.core.errors import InputError
from gpuforest.core.schemes import COFW29, Scheme
from gpuforest.io.scheme_files import read_scheme


def read(folder, text):
    (folder / "mine.yaml").write_bytes(text.encode())
    return read_scheme(folder / "mine.yaml")


def test_built_in_schemes_are_found_by_name():
    assert read_scheme("cofw29") is COFW29
    with pytest.raises(InputError, match="neither a scheme file nor one of ibug68"):
        read_scheme("cofw30")


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n").replace("  ", "\t")])
def test_a_full_scheme(tmp_path, saved):
    text = """points: [eye_l, eye_r, no, lip]
mirror:
  - [eye_l, eye_r]
regions:
  eyes: [eye_l, 1]
  nose: no
unit: [eye_l, [eye_r, no]]
hierarchy: [[[0, 1]], [[no], [lip]]]
"""
    assert read(tmp_path, saved(text)) == Scheme(
        name="mine",
        names=("eye_l", "eye_r", "no", "lip"),
        mirror=(1, 0, 2, 3),
        regions={"eyes": (0, 1), "nose": (2,)},
        unit=((0,), (1, 2)),
        unit_name="distance from eye_l to eye_r+no",
        hierarchy=(((0, 1),), ((2,), (3,))),
    )


def test_numbers_that_are_names_are_not_places(tmp_path):
    assert read(tmp_path, "points: [1, 2, 3]\nmirror: [[1, 2]]").mirror == (1, 0, 2)


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(order=st.permutations(range(7)), count=st.integers(1, 3))
def test_pairs_and_a_full_table_mean_the_same(tmp_path_factory, order, count):
    folder = tmp_path_factory.mktemp("scheme")
    pairs = [order[2 * place : 2 * place + 2] for place in range(count)]
    scheme = read(folder, f"points: 7\nmirror: {pairs}")
    assert all(scheme.mirror[a] == b for a, b in pairs)
    assert read(folder, f"points: 7\nmirror: {list(scheme.mirror)}") == scheme


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "needs `points`"),
        ("points: [a, b", "not valid YAML"),
        ("points: 2", "at least 3"),
        ("points: 99999999999", "the limit is"),
        ("points: [a, a, b]", "same name"),
        ("points: [a, [b], c]", "must be a name"),
        ("points: 3\nmiror: []", "unknown key 'miror'"),
        ("points: 3\nmirror: [[0, 3]]", "'3', which is not one of the points"),
        ("points: 3\nmirror: [[0, 1], [1, 2]]", "two partners"),
        ("points: 3\nmirror: [0, 1]", "list of pairs"),
        ("points: 3\nmirror: [1, 2, 0]", "in pairs"),
        ("points: 3\nunit: [0, 0]", "two different points"),
        ("points: 3\nhierarchy: [&a [0, 1], *a]", "more parts than"),
        ("points: 3\nregions: [0]", "regions must be a map"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"mine\.yaml.*{cause}"):
        read(tmp_path, text)
