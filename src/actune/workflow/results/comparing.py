"""How what a job depends on now differs from what a stored result, or unfinished work, was made from."""

import json
from contextlib import suppress
from typing import Any

from actune.atomic import write_text
from actune.workflow.planning.job import Job
from actune.workflow.planning.places import STATE
from actune.workflow.results.hashing import digest
from actune.workflow.results.manifests import IDENTITY_PARTS, Identity
from actune.workflow.results.settings_history import defaults, in_todays_terms

FIRST_SEEN = STATE / "first-seen"
NAMES_SHOWN = 3
IN_MESSAGES = {"records": "inputs", "sources": "code"}
ABSENT = object()


def differences(stored: Identity, now: Identity, job: Job) -> dict[str, list[str]]:
    """For each part of the identity that differs, the names within it."""
    before = completed(stored, now, job)
    found = {}
    for part in IDENTITY_PARTS:
        # In the other parts, a name that only one side has says nothing: weights not yet pinned, a source not hashed.
        names = before[part] | now[part] if part in ("settings", "inputs") else before[part].keys() & now[part]
        if changed := sorted(name for name in names if before[part].get(name, ABSENT) != now[part].get(name, ABSENT)):
            found[part] = changed
    return found


def explain(found: dict[str, list[str]], job: Job) -> str | None:
    """The first of the differences, in words."""
    for part, names in found.items():
        if part == "declared_versions":
            entry = job.entries[names[0]]
            return f"the {names[0]} is now at version {entry.version}" + (f": {entry.change}" if entry.change else "")
        listing = ", ".join(names[:NAMES_SHOWN]) + (", ..." if len(names) > NAMES_SHOWN else "")
        return f"{IN_MESSAGES.get(part, part)} changed: {listing}"
    return None


def beyond_code(stored: Identity, now: Identity, job: Job) -> dict[str, list[str]]:
    """The differences that no harmless edit explains. Such an edit may bring a new setting, at its default."""
    found = differences(stored, now, job)
    found.pop("sources", None)
    known, at_default = in_todays_terms(stored["settings"], job), defaults(job).items()
    new_at_default = [
        name for name, value in now["settings"].items() if name not in known and (name, value) in at_default
    ]
    found["settings"] = [name for name in found.get("settings", []) if name not in new_at_default]
    return {part: names for part, names in found.items() if names}


def completed(stored: Identity, now: Identity, job: Job) -> Identity:
    """`stored`, with what it left unsaid."""
    first_seen = _first_seen(stored, now)
    return {
        "settings": in_todays_terms(stored["settings"], job),
        "inputs": stored["inputs"],
        "records": first_seen["records"] | stored["records"],
        "declared_versions": dict.fromkeys(now["declared_versions"], 1) | stored["declared_versions"],
        "sources": first_seen["sources"] | stored["sources"],
    }


def _first_seen(stored: Identity, now: Identity) -> dict[str, dict[str, Any]]:
    """Release 1 recorded neither splits nor weights, and an installed package hashes no source.

    Such a result is taken to come from those that it was first seen with, so that later changes still show.
    """
    unsaid = {
        "records": {name: value for name, value in now["records"].items() if name not in stored["records"]},
        "sources": {} if stored["sources"] else now["sources"],
    }
    if not any(unsaid.values()):
        return unsaid
    file = FIRST_SEEN / f"{digest([stored[part] for part in IDENTITY_PARTS])[:16]}.json"
    try:
        remembered = json.loads(file.read_text())
    except (OSError, ValueError):
        remembered = {"records": {}, "sources": {}}
    # A file that is missing now cannot be the one that the result was made with.
    present = {part: {name: value or "unknown" for name, value in unsaid[part].items()} for part in unsaid}
    seen = {part: present[part] | remembered[part] for part in unsaid}
    if seen != remembered and present == unsaid:
        with suppress(OSError):  # a read-only workspace
            write_text(file, json.dumps(seen))
    return seen
