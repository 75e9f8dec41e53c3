"""The source files that a job's result depends on: its stage's module and all that it imports."""

import hashlib
import re
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
IMPORT = re.compile(r"^\s*from actune\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)
# These shape no result, or only through the settings, which are compared by value.
NEUTRAL = re.compile(r"errors|progress|schema|data\.download|workflow\.\w+|.*\.settings|(losses|data\.datasets)\.table")


def code_hashes(*modules: str) -> dict[str, str]:
    files: set[Path] = set()
    pending = list(modules)
    while pending:
        module = pending.pop()
        path = PACKAGE / f"{module.replace('.', '/')}.py"
        if path in files or NEUTRAL.fullmatch(module) or not path.is_file():
            continue
        files.add(path)
        text = _read(path).decode()
        for imported, names in IMPORT.findall(text):
            pending += [imported, *(f"{imported}.{name}" for name in re.findall(r"\w+", names))]
        # A template or data file beside the module, which it names as Path(__file__).with_name(...).
        files.update(path.with_name(name) for name in re.findall(r'with_name\("([\w.]+)"\)', text))
    return {
        path.relative_to(PACKAGE).as_posix(): hashlib.sha256(_read(path)).hexdigest()[:16]
        for path in sorted(files)
        if path.is_file()
    }


def all_modules() -> list[str]:
    return [".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in PACKAGE.rglob("*.py")]


@cache
def _read(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n")
