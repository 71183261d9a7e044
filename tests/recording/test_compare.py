from roofline_mcp.recording.compare import Comparison, compare


def test_each_change_of_a_check_is_named():
    first = {"a": "pass", "b": "pass", "c": "warn", "d": "fail", "e": "fail", "f": "skip", "g": "fail", "h": "pass"}
    second = {"a": "fail", "b": "warn", "c": "fail", "d": "fail", "e": "pass", "f": "pass", "g": "warn", "new": "fail"}
    assert compare(first, second) == Comparison(
        broken=["a"],
        newly_warning=["b"],
        worsened=["c"],
        still_failing=["d"],
        mended=["e", "f"],
        no_longer_failing=["e", "g"],
    )
