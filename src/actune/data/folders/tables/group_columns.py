"""A table's column of groups, such as patients: the one that the user names, or one that looks like it."""

from collections import Counter, defaultdict
from itertools import islice

from actune.data.folders.tables import headings
from actune.data.folders.tables.cells import cell_at
from actune.data.folders.tables.label_columns import LabelColumns
from actune.data.folders.tables.names import ImageIndex
from actune.data.folders.tables.structure import Structure, named_column
from actune.data.settings import FolderSettings

ROWS_LOOKED_AT = 20_000
FEWEST_GROUPS = 5  # of a column whose heading says nothing
NEARLY_ALL = 0.95


def find_group_column(table: Structure, settings: FolderSettings) -> int | None:
    """None if this table lacks it, since another may have it."""
    name = settings.group_column
    if not name or not (name.isdecimal() or headings.plain(name) in map(headings.plain, table.header)):
        return None
    return named_column(table.path, "group_column", name, table.header)


def read_groups(table: Structure, column: int, index: ImageIndex) -> dict[str, str]:
    """By the path of an image, with a label or not."""
    named = ((index.find(cell_at(row, table.names)), cell_at(row, column)) for _, row in table.body())
    return {found[0]: group for found, group in named if group and len(found) == 1}


def likely_group_column(table: Structure, labels: LabelColumns) -> int | None:
    """Its values repeat; and its heading says so, or each of its many values goes with a single label."""
    others = [column for column in range(len(table.header)) if column not in (table.names, *labels.columns)]
    seen: dict[int, dict[str, Counter[str]]] = {column: defaultdict(Counter) for column in others}
    for _, row in islice(table.body(), ROWS_LOOKED_AT if others else 0):
        if label := labels.label(row):
            for column in filter(lambda column: cell_at(row, column), others):
                seen[column][row[column]][label] += 1
    for column, values in seen.items():
        repeated = [counts for counts in values.values() if counts.total() > 1]
        if len(values) > 1 and repeated and headings.says(headings.GROUP, table.header[column]):
            return column
        classes = {label for counts in values.values() for label in counts}
        is_many = len(repeated) >= max(FEWEST_GROUPS, len(classes) + 1, len(values) / 2)
        if is_many and sum(len(counts) == 1 for counts in repeated) >= NEARLY_ALL * len(repeated):
            return column
    return None
