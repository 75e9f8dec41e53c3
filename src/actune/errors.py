"""Errors that the user can mend. The command line shows them without a traceback."""

import difflib
from collections.abc import Iterable


class ActuneError(ValueError):
    """Bad input or a failed run; the message names the cause."""


def unknown(what: str, value: object, choices: Iterable[str]) -> str:
    """A message for a name that is not among `choices`, with the nearest one that is."""
    names = sorted(choices)
    nearest = difflib.get_close_matches(str(value).lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return f"unknown {what} {value!r}.{hint} Valid: {', '.join(names) or 'none'}."


def check_format(found: object, supported: int, source: object) -> None:
    if found != supported:
        raise ActuneError(
            f"{source} has format version {found}, and this actune reads version {supported}. "
            "Upgrade actune to open it."
        )
