"""What writers mean by their words: marks of a missing label, and spellings of one name."""

import collections
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from jgcn.common.errors import InputError

ALWAYS_MISSING = frozenset(
    ("n/a", "#n/a", "nan", "null", "<na>", "\\n", "?", "-", "unknown", "unlabelled", "unlabeled")
)
_REGION = re.compile("[A-Z]{2}|EMEA|APAC|APJ|LATAM|LAC|MENA|MEA|ANZ|AMER|ASIA|EUR|ROW")
_SHORT_ANSWERS = ({"y", "n"}, {"t", "f"}, {"m", "f"})
_BOOLEANS = {"true": "1", "false": "0"}


def missing_marks(labels: Collection[str], kept: Collection[str], source: str) -> list[str]:
    """Those of a column's distinct labels that stand for none. "" is among them if a cell is blank.

    >>> missing_marks({"a", "b", "NA"}, (), ""), missing_marks({"EU", "AS", "NA"}, (), "")
    (['NA'], [])
    """
    found = {label for label in labels if label.lower() in ALWAYS_MISSING}
    doubtful = {label for label in labels if label.lower() in ("na", "none", "-1")}
    others, has_blanks = set(labels) - found - doubtful - {""}, "" in labels
    for label in doubtful.difference(kept):
        if label == "-1":
            is_class = _is_minus_one_a_class(others, has_blanks or bool(found), source)
        elif label.lower() == "na":
            is_class = label == "NA" and all(map(_REGION.fullmatch, others))
        else:  # It is a class where the others are written as it is: None, Mild and Severe.
            words = [other for other in others if other[:1].isalpha()]
            words = [word for word in words if plain(word) not in ("true", "false", "yes", "no")]
            is_class = bool(words) and (
                has_blanks or label != "None" or all(word[0].isupper() for word in words)
            )
        if not is_class:
            found.add(label)
    return sorted(found.difference(kept))


def _is_minus_one_a_class(others: set[str], has_other_mark: bool, source: str) -> bool:
    if len(others) < 2 or any(other.startswith("-") for other in others):
        return True
    if others == {"0", "1"} and not has_other_mark:
        raise InputError(
            f"{source} has the labels -1, 0 and 1. If -1 marks a missing label, add "
            "--unlabelled_values=-1. If it is a class, add --keep_labels=-1."
        )
    return others == {"0", "1"}


def plain(name: str) -> str:
    """Without case, width of letters or a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def look_alike(names: Iterable[str]) -> tuple[str, str] | None:
    """Returns two names that are the same when `plain`."""
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(plain(name), name)) != name:
            return first, name
    return None


def commonest(cells: Iterable[str], kept: Collection[str] = ()) -> dict[str, str]:
    """For each rarer spelling of a name, the commonest. Short codes, such as Aa and aa, stay apart.

    >>> commonest(["Leeds", "Leeds", "LEEDS", "Aa", "aa"])
    {'LEEDS': 'Leeds'}
    """
    counts = collections.Counter(cells)
    are_answers = {plain(cell) for cell in counts} - {""} in _SHORT_ANSWERS
    first: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        if cell not in kept and (len(plain(cell)) > 2 or plain(cell) == "no" or are_answers):
            first.setdefault(plain(cell), cell)
    found = {cell: first.get(plain(cell), cell) for cell in counts if cell not in kept}
    return {cell: usual for cell, usual in found.items() if usual != cell}


def as_in_training(names: Iterable[str], trained: Sequence[str]) -> dict[str, str]:
    """For each name, the one name of training that it is a spelling of, or else itself.

    >>> as_in_training(["TRUE", "0", "maybe"], ["False", "True"])
    {'TRUE': 'True', '0': 'False', 'maybe': 'maybe'}
    """
    counts = collections.Counter(map(_meaning, trained))
    unique = {_meaning(name): name for name in trained if counts[_meaning(name)] == 1}
    return {name: unique.get(_meaning(name), name) for name in names}


def _meaning(name: str) -> str:
    return _BOOLEANS.get(plain(name), plain(name))
