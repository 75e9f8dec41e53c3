"""The label, split and group that the user's folders and tables give each image."""

from collections import Counter
from pathlib import Path

from actune.data.class_names import NO_LABEL, alike, tidy_labels
from actune.data.folders.entry import Entry
from actune.data.folders.findings import Findings
from actune.data.folders.groups import group_in
from actune.data.folders.layout import folder_of, read_layout
from actune.data.folders.tables.labels import LabelTable, joined_classes, read_labels
from actune.data.folders.twins import LONGEST_CODE, without_style
from actune.data.settings import FolderSettings
from actune.data.several import JOIN, NO_CLASS, Several, all_classes_in, respelt, split_label

NONE = {"None", "NONE", "nil"}  # how programs print a missing value, and how people name a class
SEPARATORS = (JOIN, "|")


class Brought:
    """Reads the folders and tables. A table corrects the folders, and a later table an earlier one."""

    def __init__(self, paths: list[str], settings: FolderSettings, findings: Findings, several: bool = False) -> None:
        """`several` says that the page has already given an image several classes, or none."""
        self.settings, self.findings = settings, findings
        by_folder = not settings.labels if settings.folders_are_classes is None else settings.folders_are_classes
        self.places, doubts, notes = read_layout(paths, by_folder, settings.class_level)
        findings.notes += notes
        for path, reason in doubts.items():
            findings.add(path, reason)
        tables = [self._read_table(Path(table).expanduser(), paths) for table in settings.labels]
        # A class that the user has named is as sure as one that has a folder.
        in_folders = {place.label for place in self.places.values() if place.label} | set(settings.classes)
        self.several = self._settle_several(tables, in_folders, several)
        in_tables = Counter(name for table in tables for name in all_classes_in(table.labels.values()))
        self.meant = self._tidy_spellings(in_tables, in_folders)  # what each label means, if that is not what it says
        self._ask_about_none(in_tables, in_folders)
        self._settle_similar_labels(in_tables, in_folders)
        self.named = {meant: text or "" for name, text in settings.classes.items() if (meant := self._mean(name))}
        self.tables = LabelTable()
        for table in tables:
            labels = {path: name for path, label in table.labels.items() if (name := respelt(label, self._mean))}
            self.tables.labels |= labels
            self.tables.groups |= table.groups
            self.tables.splits |= table.splits
            self.tables.picked = (self.tables.picked - labels.keys()) | (table.picked & labels.keys())
        columns = [table.grouped_by for table in tables if table.groups]
        named = [settings.group_column or next(iter(columns), None), settings.group_pattern]
        has_folder_groups = any(place.group for place in self.places.values())
        self._groups_by_folder = has_folder_groups and settings.group_column is None and not any(named)
        # What the groups come from, if there are any.
        self.grouping = "folder" if self._groups_by_folder else " and ".join(filter(None, named)) or None

    def entry(self, path: str, digest: str) -> Entry:
        place, tables = self.places[folder_of(path)], self.tables
        label = tables.labels.get(path) or (place.label and self._mean(place.label))
        group = tables.groups.get(path) or group_in(path, self.settings.group_pattern)
        group = group or (place.group if self._groups_by_folder else None)
        return Entry(path, label, tables.splits.get(path, place.split), digest, group, path in tables.picked, label)

    def _mean(self, name: str) -> str | None:
        return self.meant.get(name, name)

    def _settle_several(self, tables: list[LabelTable], classes: set[str], several: bool) -> bool:
        """Tells whether an image may have any number of classes, and makes the tables' labels say so."""
        settings = self.settings
        several |= bool(settings.several_labels) or any(
            isinstance(label, Several) for table in tables for label in table.labels.values()
        )
        given = {name for table in tables for name in all_classes_in(table.labels.values())}
        looked_for = SEPARATORS if settings.label_separator is None else ()
        joined = {each: found for each in looked_for if (found := joined_classes(given | classes, each) & given)}
        if joined and settings.several_labels is False:
            example = min(set.union(*joined.values()))
            self._stop(f"{example!r} joins several classes. Correct it, or set `label_separator` to false if it is one")
        several |= bool(joined)
        for table, file in zip(tables, settings.labels, strict=True):
            if several:
                for separator in () if settings.label_separator is False else {JOIN, *joined}:
                    table.labels = {path: split_label(label, separator) for path, label in table.labels.items()}
                empty = {path for path, label in table.labels.items() if label == NO_CLASS}
                table.labels |= dict.fromkeys(empty | (table.without_class - table.labels.keys()), Several(()))
            elif count := len(table.without_class - table.labels.keys()):
                advice = "If they are known to have no class, set `several_labels` to true"
                self.findings.add(file, f"{count:,} rows name no class, so their images have no label. {advice}")
        return several

    def _read_table(self, path: Path, paths: list[str]) -> LabelTable:
        table = read_labels(path, paths, self.settings)
        self.findings.notes.append(f"{path.name}: {table.columns}.")
        for doubt in table.doubts:
            self.findings.add(str(path), doubt)
        for name, where in table.without_file:
            self.findings.add(name, f"label without a file ({where})")
        for name, reason in table.ambiguous:
            self.findings.add(name, f"ambiguous label: {reason}", stops_training=True)
        return table

    def _tidy_spellings(self, in_tables: Counter[str], in_folders: set[str]) -> dict[str, str | None]:
        settings, root = self.settings, self.settings.images
        # A folder is named on purpose, so one called -1 or nan is a class.
        named = [name for name, meant in tidy_labels(in_folders).items() if not meant and not NO_LABEL.fullmatch(name)]
        meant = tidy_labels([*in_tables, *in_folders], named if settings.no_label is None else [], settings.no_label)
        for label, name in sorted(meant.items()):
            if name:
                self.findings.add(root, f"{label!r} is read as {name!r}: only spaces or a number's zeros differ")
            else:
                count = f", for {in_tables[label]:,} images" if label in in_tables else ""
                advice = "" if tidy_labels([label], no_label=[]) else "; if it is a class, set `no_label` to []"
                self.findings.add(root, f"{label!r} is read as no label{count}{advice}")
        return meant

    def _ask_about_none(self, in_tables: Counter[str], in_folders: set[str]) -> None:
        for word in sorted(NONE.intersection(in_tables) - in_folders) if self.settings.no_label is None else []:
            advice = f"Set `no_label` to [{word}] if it means no label, or to [] if it is a class"
            self._stop(f"{in_tables[word]:,} images have the label {word!r}. {advice}")

    def _settle_similar_labels(self, in_tables: Counter[str], in_folders: set[str]) -> None:
        classes = {self.meant.get(label, label) or "" for label in [*in_tables, *in_folders]} - {""}
        commonest_first = sorted(classes, key=lambda name: (-in_tables[name], name))
        for key, (usual, *others) in alike(commonest_first, without_style).items():
            if self.settings.similar_labels == "merge":
                self.meant = {label: usual if name in others else name for label, name in self.meant.items()}
                self.meant |= dict.fromkeys(others, usual)
            elif not self.settings.similar_labels and len(key) > LONGEST_CODE:
                self._stop(
                    f"the labels {others[0]!r} and {usual!r} differ only in case, spacing or punctuation. "
                    "Correct them, or set `similar_labels` to merge or keep"
                )

    def _stop(self, reason: str) -> None:
        self.findings.add(self.settings.images, reason, stops_training=True)
