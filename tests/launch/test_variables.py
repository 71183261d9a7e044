import pytest

from roofline_mcp.errors import BadInput
from roofline_mcp.launch.variables import read_env_file


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("A=b c # why", "b c"),
        ("A=b#c", "b#c"),
        ("\texport A = 'b # $HOME'", "b # $HOME"),
        ('A="b \\"c\\" \\$d"  # why', 'b "c" $d'),
        ('B=x\nA="${B}y${UNSET}${C:-z}"', "xyz"),
        ("A=first\n\n# A=comment\nA=last", "last"),
        ('A="two\nlines"', "two\nlines"),
        ("A=\nB=x", ""),
        ("\ufeffA=b\r\n", "b"),
    ],
)
def test_a_value_is_read_as_people_write_it(line, value, tmp_path):
    (tmp_path / ".env").write_bytes(line.encode())

    assert read_env_file(tmp_path / ".env")["A"] == value


def test_an_unclosed_quote_is_named_by_its_line(tmp_path):
    (tmp_path / ".env").write_text('A=b\nKEY="secret')

    with pytest.raises(BadInput, match="quote on line 2"):
        read_env_file(tmp_path / ".env")
