"""Errors that the user can correct. The command line shows them without a traceback."""

import difflib
from collections.abc import Iterable


class ActuneError(ValueError):
    """Bad input or a failed run; the message names the cause."""


def unknown(what: str, value: object, choices: Iterable[str], listed_by: str | None = None) -> str:
    """A message for a name that is not among `choices`, with the nearest one that is."""
    names = sorted(choices)
    nearest = difflib.get_close_matches(str(value).lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    valid = f"`{listed_by}` lists them." if listed_by else f"Valid: {', '.join(names) or 'none'}."
    return f"unknown {what} {value!r}.{hint} {valid}"


def check_format(found: object, supported: object, source: object) -> None:
    if found != supported:
        raise ActuneError(
            f"{source} has format version {found}, and this actune reads version {supported}. "
            "Upgrade actune to open it."
        )
