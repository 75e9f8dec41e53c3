"""The hash of what source code means, which comments and layout do not change."""

import ast
import hashlib
from collections.abc import Iterator


def hash_code(*trees: ast.AST) -> str:
    return short_hash(" ".join(word for tree in trees for word in _meaning(tree)))


def _meaning(value: object) -> Iterator[str]:
    """A syntax tree without comments, docstrings and layout. `ast.dump` differs between versions of Python."""
    match value:
        case ast.Expr(value=ast.Constant(value=str())):
            return
        case ast.AST():
            yield f"{type(value).__name__}("
            for name, field in ast.iter_fields(value):
                if field is not None and field != []:
                    yield name
                    yield from _meaning(field)
            yield ")"
        case list():
            for item in value:
                yield from _meaning(item)
        case _:
            yield repr(value)


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
