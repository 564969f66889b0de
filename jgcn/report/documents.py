"""Reads the versioned JSON files that commands leave for the report."""

from typing import Any

from jgcn.common.errors import InputError
from jgcn.results.folder import ResultFolder

_DIAGNOSIS = "diagnosis.json", 1


def read_document(folder: ResultFolder, name: str, version: int) -> dict[str, Any] | None:
    """A command's file, if the folder has it."""
    document = folder.read_json(name)
    if not isinstance(document, dict):
        if folder.has(name):
            folder.damaged.add(name)
        return None
    if document.get("version") != version:
        raise InputError(
            f"{folder.place(name)} has version {document.get('version')}, and this jgcn reads "
            f"{version}. Upgrade jgcn, or delete that file."
        )
    return document


def read_diagnosis(folder: ResultFolder) -> dict[str, Any] | None:
    return read_document(folder, *_DIAGNOSIS)
