"""The hash of a plug-in's code."""

import ast
from collections.abc import Iterator
from pathlib import Path

from actune.registry import Plugged
from actune.workflow.results.meaning import hash_code


def plugin_hash(plugged: Plugged) -> str:
    """Of its file, but for the other things that it registers; and of the files beside it that it imports."""
    if not plugged.file:
        return ""
    name = getattr(plugged.value, "__name__", None)
    body = ast.parse(plugged.file.read_bytes()).body
    others = {
        node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef) and _is_registered(node)
    }
    others.pop(str(name), None)
    while used := others.keys() & _names_in([node for node in body if node not in others.values()]):
        others = {name: node for name, node in others.items() if name not in used}
    trees = {plugged.file: ast.Module([node for node in body if node not in others.values()], [])}
    pending = [plugged.file]
    while pending:
        for file in _neighbours(trees[importer := pending.pop()], importer):
            if file not in trees:
                trees[file] = ast.parse(file.read_bytes())
                pending.append(file)
    return hash_code(*trees.values())


def _names_in(nodes: list[ast.stmt]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _is_registered(node: ast.FunctionDef | ast.ClassDef) -> bool:
    return any("register_" in ast.unparse(decorator) for decorator in node.decorator_list)


def _neighbours(tree: ast.AST, importer: Path) -> Iterator[Path]:
    """The files that it imports from its own folder, or from the package that it is part of."""
    root = next(folder for folder in importer.parents if not (folder / "__init__.py").exists())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for name in [module, *(f"{module}.{alias.name}" for alias in node.names)]:
                place = (importer.parents[level - 1] if level else root).joinpath(*name.split("."))
                is_library = "site-packages" in root.parts and not place.is_relative_to(
                    root / importer.relative_to(root).parts[0]
                )
                if name and not is_library:
                    yield from (file for file in (place.with_suffix(".py"), place / "__init__.py") if file.is_file())
