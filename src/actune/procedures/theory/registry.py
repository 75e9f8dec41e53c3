"""The studies."""

from dataclasses import dataclass

from actune.registry import Entry, Registry


@dataclass(frozen=True, kw_only=True)
class Study(Entry):
    """`code` is a function from a Bench and a value to its measurements."""

    title: str
    varies: str
    values: tuple[float, ...]  # by default
    steps: int = 384  # by default
    least: float = 0  # of its values, if they are counts


STUDIES: Registry[Study] = Registry("study")
STUDIES.register(
    "bias",
    Study(
        code="actune.procedures.theory.bias:measure",
        title="The bias of each source of G",
        varies="batch size",
        values=(8, 16, 32, 64, 256),
        steps=2500,
        least=4,
    ),
)
STUDIES.register(
    "source_size",
    Study(
        code="actune.procedures.theory.source_size:measure",
        title="Theorem 4.2: source images and target labels",
        varies="source images",
        values=(128, 384, 1536, 4096),
        least=2,
    ),
)
STUDIES.register(
    "network_class",
    Study(
        code="actune.procedures.theory.network_class:measure",
        title="The theory's class of networks",
        varies="K, the bound on the slope",
        values=(3, 10, 30, 100),
        steps=768,
    ),
)
STUDIES.register(
    "view_strength",
    Study(
        code="actune.procedures.theory.view_strength:measure",
        title="The quality of the augmentations",
        varies="strength of the views",
        values=(0.03, 0.1, 0.3, 1, 3),
    ),
)
