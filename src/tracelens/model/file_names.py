"""Names of files, as users' machines make them."""

import os


def display_name(name: str) -> str:
    """A file name that can be sent as JSON, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or one that macOS or Windows leaves around. No run reads those."""
    known = ("__macosx", "thumbs.db", "desktop.ini")
    return name.lower() in known or name.startswith(".") or name.endswith(":Zone.Identifier")
