"""Names of classes that may be slips. Nobody but the user can tell, so they are only pointed out."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator

RARE = 3  # times fewer images than its twin
LONG_NAME, LONGEST_NAME = 6, 100
LONGEST_CODE = 2  # the classes A and a, or Aa and AA, are meant to differ


def doubtful_classes(counts: dict[str, int]) -> Iterator[tuple[str, str]]:
    """Gives each doubtful class, with the reason. Of two twins, it is the rarer."""
    by_shortening: dict[str, list[str]] = defaultdict(list)
    for name in sorted(counts, key=lambda name: (-counts[name], len(name), name)):
        # Two names are one slip apart if leaving a letter out of each, or of one, makes them equal.
        forms = _shortenings(without_style(name))
        near = (other for form in forms for other in by_shortening[form])
        if intended := next((other for other in near if _is_slip(name, other, counts)), None):
            yield name, f"may be a misspelling; both are kept. Did you mean {intended!r}?"
        for form in forms:
            by_shortening[form].append(name)
    uses = Counter(part for name in counts for part in _parts(name))
    for name in counts:
        words, parts = set(name.split()), _parts(name)
        if len(parts) > 1 and any(uses[part] > 1 for part in parts):
            words = parts
        elif len(words) < 2 or not words <= counts.keys():
            continue
        kept = "it is kept as one of its own, unless you set `label_separator`"
        yield name, f"may be several classes at once ({', '.join(sorted(words))}); {kept}"


def _parts(name: str) -> set[str]:
    return {part.strip() for part in re.split("[;|]", name)}


def without_style(name: str) -> str:
    """Drops case, spacing, the punctuation between words, and a fraction's last zeros."""
    text = unicodedata.normalize("NFKC", name).casefold().strip().removesuffix(".")
    if re.fullmatch(r"-?\d+[.,]\d+", text):
        return text.replace(",", ".").rstrip("0")
    return text if re.fullmatch(r"[\d\W_]+", text) else re.sub(r"[\s_]|(?<=\w)-(?=\w)", "", text)


def _shortenings(text: str) -> list[str]:
    if not 3 <= len(text) <= LONGEST_NAME or re.search(r"\d", text):  # such as n01443537, or type1 and type2
        return []
    return [text, *(text[:place] + text[place + 1 :] for place in range(len(text)))]


def _is_slip(name: str, other: str, counts: dict[str, int]) -> bool:
    """Tells a slip from a real word that is a letter apart (cat, car): it is rare, or of a sure kind."""
    if name.split()[:-1] == other.split()[:-1] != [] and len(name.split()[-1]) <= 3:  # grade A, stage II
        return False
    ours, theirs = without_style(name), without_style(other)
    is_sure_kind = len(ours) != len(theirs) or sorted(ours) == sorted(theirs)
    if ours == theirs:
        return False
    return RARE * counts[name] <= counts[other] or (is_sure_kind and max(len(ours), len(theirs)) >= LONG_NAME)
