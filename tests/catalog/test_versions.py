import pytest

from roofline_mcp.catalog.registry import is_same_release, read_version, release_order


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        ("0.35.0", (0, 35, 0, 0, 0)),
        (" V0.5.4.post1 ", (0, 5, 4, 0, 1)),
        ("0.10.1.1", (0, 10, 1, 1, 0)),
        ("0.11.0+cu129", (0, 11, 0, 0, 0)),
        ("vllm/vllm-openai:v0.11.0", (0, 11, 0, 0, 0)),
        ("lmsysorg/sglang:v0.5.9-cu130-amd64", (0, 5, 9, 0, 0)),
        ("10.0.0.7:5000/vllm:v0.20.2", (0, 20, 2, 0, 0)),
        ("cu12.9-vllm0.13.0", (0, 13, 0, 0, 0)),
        ("vllm==0.16.0", (0, 16, 0, 0, 0)),
    ],
)
def test_a_release_is_read_as_people_type_it(typed, numbers):
    version = read_version(typed)
    assert (version.numbers, version.is_series, version.is_preview) == (numbers, False, False)


@pytest.mark.parametrize("typed", ["0.20", "0.20.x", "v0.20.*"])
def test_a_series_names_no_release_in_it(typed):
    assert read_version(typed).is_series
    assert read_version(typed).series == (0, 20)


@pytest.mark.parametrize("typed", ["0.11.1rc2", "0.11.1.dev42+gabcdef", "0.11.1rc1.dev3"])
def test_candidates_and_development_builds_are_previews(typed):
    assert read_version(typed).is_preview


@pytest.mark.parametrize("typed", [None, "", "latest", "nightly", "b8233", "9" * 5000])
def test_words_are_no_version(typed):
    assert read_version(typed) is None


def test_releases_sort_by_number_and_not_as_text():
    ordered = ["0.9.0", "0.9.0.1", "0.9.2", "0.10.0", "0.10.0.post1", "1.0.1"]
    assert sorted(set(ordered), key=release_order) == ordered


@pytest.mark.parametrize(
    ("typed", "installed", "same"),
    [
        ("0.11.0", "0.11.0+cu129", True),
        ("0.11.x", "0.11.2", True),
        ("0.5.4", "0.5.4.post1", True),
        ("latest", "0.11.2", True),
        ("0.11.0", None, True),
        ("0.5.4.post1", "0.5.4", False),
        ("0.11.0", "0.11.2", False),
        ("0.12", "0.11.2", False),
    ],
)
def test_an_installed_release_is_matched_with_the_one_asked_for(typed, installed, same):
    assert is_same_release(typed, installed) is same
