from pathlib import Path

import pytest
from absl import flags
from hypothesis import given
from hypothesis import strategies as st

from experiments import cli


def parse(*arguments):
    seen = {}

    def define(flag_values):
        flags.DEFINE_string("name", "", "", flag_values=flag_values)
        flags.DEFINE_list("depths", [], "", flag_values=flag_values)
        flags.DEFINE_bool("loops", True, "", flag_values=flag_values)

    def main(flag_values):
        seen.update(flag_values.flag_values_dict(), text=cli.as_flagfile(flag_values))

    return cli.Command("test", "", define, main).run(list(arguments)), seen


CLEAN = "--name=my data\n--depths=2,4\n--noloops\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"# caf\xe9\n{CLEAN}".encode("cp1252"),
        b"  # it's indented\n\n\t--name='my data'  # don't keep\n--depths=2,4 // this\n--noloops",
        b'--name="my data" --depths "2, 4" \\\n  --loops false',
        "--name=“my data”\n--depths = 2, 4\n--loops=False".encode(),
    ],
)
def test_flagfiles_as_people_save_them(tmp_path, content):
    (tmp_path / "a.flags").write_bytes(content)
    status, seen = parse(f"--flagfile={tmp_path / 'a.flags'}")
    assert (status, seen["name"], seen["depths"], seen["loops"]) == (
        0,
        "my data",
        ["2", "4"],
        False,
    )


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("--name=~/x", str(Path.home() / "x")),
        (r"--name=C:\a\b", r"C:\a\b"),
        ("--name=a#b", "a#b"),
        ("--name=http://x", "http://x"),
    ],
)
def test_values_that_look_like_syntax(tmp_path, line, value):
    (tmp_path / "a.flags").write_text(line)
    assert parse("--flagfile", str(tmp_path / "a.flags"))[1]["name"] == value


def test_later_flags_win_and_a_nested_file_is_found_beside_its_parent(tmp_path):
    (tmp_path / "base.flags").write_text("--name=base\n--depths=1")
    (tmp_path / "a.flags").write_text("--flagfile=base.flags\n--name=a")
    _, seen = parse("--name=first", f"--flagfile={tmp_path / 'a.flags'}", "--depths", "3")
    assert (seen["name"], seen["depths"]) == ("a", ["3"])


@given(value=st.text(" #'\"\\$=-/a“’é", max_size=8))
def test_stored_flags_repeat_the_command(tmp_path_factory, value):
    path = tmp_path_factory.mktemp("flags") / "config.flags"
    _, first = parse(f"--name={value}", "--noloops", '--depths="a,b",c')
    path.write_text(first["text"])
    assert parse(f"--flagfile={path}")[1] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("--name=a\n--depht=2", "a.flags, line 2: Unknown flag --depht. Did you mean --depths?"),
        ("name=a", "'name=a' is not a flag"),
        ("--name='a", "A quote is not closed"),
        ("--name\n--noloops", "--name needs a value"),
        ("--loops=maybe", "line 1"),
        ("--flagfile=a.flags", "includes itself"),
        ("--flagfile=b.flags", "There is no flagfile 'b.flags'"),
        ("\0\0", "not plain text"),
        ("\n", "is empty"),
    ],
)
def test_mistakes_get_one_line(tmp_path, capsys, content, message):
    (tmp_path / "a.flags").write_text(content)
    assert parse(f"--flagfile={tmp_path / 'a.flags'}") == (cli.USAGE_ERROR, {})
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
