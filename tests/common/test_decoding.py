import codecs

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jgcn.common.cache import cache_dir
from jgcn.common.decoding import decode

WORDS = ["id", "7", "3.5", "café", "Müller", "€", "°", "“q”", "–", "½", "É"]
LINES = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=4), min_size=1, max_size=30)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@given(lines=LINES)
@example(lines=[["€"], ["3.5", "id", "id"], ["3.5"]])
def test_text_comes_back(encoding, lines):
    text = "id;name\n" + "".join(";".join(words) + "\n" for words in lines)
    assert decode(text.encode(encoding))[0] == text


def test_marks_of_joined_files_are_dropped():
    assert decode(2 * (codecs.BOM_UTF8 + "é\n".encode("cp1252"))) == ("é\né\n", "cp1252")


def test_a_given_encoding_is_taken():
    assert decode("Москва\n".encode("cp1251"), "windows-1251") == ("Москва\n", "cp1251")
    with pytest.raises(UnicodeError):
        decode("é\n".encode("cp1252"), "utf-8")


def test_the_cache_is_where_it_was(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("JGCN_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    assert cache_dir() == tmp_path / ".cache/jgcn"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache_dir() == tmp_path / "xdg/jgcn"
    monkeypatch.setenv("JGCN_CACHE_DIR", "~/own")
    assert cache_dir() == tmp_path / "own"
