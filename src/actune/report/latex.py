"""Sets a table for a paper: with booktabs' rules, columns grouped by dataset, published names and a whole caption."""

import re
from dataclasses import replace
from itertools import groupby

from actune.report.settings import TableSettings
from actune.report.table import PUBLISHED, SPREADS, Cell, Table

NAMES = {
    **{"act": "ACT", "act_plain": "ACT without whitening", "simclr": "SimCLR", "byol": "BYOL", "simsiam": "SimSiam"},
    **{"wmse": "W-MSE", "wmse2": "W-MSE 2", "wmse4": "W-MSE 4", "barlow_twins": "Barlow Twins", "vicreg": "VICReg"},
    **{"haochen": "HaoChen et al.", "dino": "DINO", "random": "Random weights", "pretrained": "Pretrained"},
    **{"simsiam_imagenet": "SimSiam on ImageNet", "supervised": "Supervised on ImageNet"},
    **{"empirical": "Empirical", "ubgean": "UBGEAN", "ubgean_semi": "Semi-supervised UBGEAN", "augmented": "Augmented"},
    **{"cifar10": "CIFAR-10", "cifar100": "CIFAR-100", "tiny-imagenet": "Tiny ImageNet", "stl10": "STL-10"},
    **{"svhn": "SVHN", "food101": "Food-101", "dtd": "DTD", "pets": "Pets", "aircraft": "Aircraft"},
    **{"fashion-mnist": "Fashion-MNIST", "imagenet100": "ImageNet-100"},
}
ESCAPED = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
    **{"±": r"$\pm$", "×": r"$\times$", "δ": r"$\delta$", "σ": r"$\sigma$", "−": "$-$", "–": "--", "\n": " "},
}
NAMED_COLUMNS = ("dataset", "method", "objective", "pair")
ROWS_ON_A_PAGE = 40
OPENING = r"""\begin{table}[tbp]
\centering\small
\setlength{\tabcolsep}{4pt}
\providecommand{\resizebox}[3]{#3}"""


def as_latex(table: Table, settings: TableSettings, run: str) -> str:
    """A table that is longer than a page is continued in further ones. `run` makes its label unique."""
    names, counts = NAMES | settings.names, {cell.estimate.seeds for cell in table.estimated if cell.estimate}
    own = [column for column, title in enumerate(table.header) if not title.endswith(PUBLISHED)]

    def line(row: list[Cell], above: list[Cell]) -> str:
        repeated = [[cell.text for cell in each[:end]] for end in range(1, table.labels) for each in (row, above)]
        blank = sum(ours == theirs for ours, theirs in zip(repeated[::2], repeated[1::2], strict=True))
        named = (
            replace(cell, text=_named(cell.text, names)) if table.header[column] in NAMED_COLUMNS else cell
            for column, cell in zip(own, row, strict=True)
        )
        return _line(
            ["" if place < blank else _cell(cell, settings, len(counts) > 1) for place, cell in enumerate(named)]
        )

    def lines(rows: list[list[Cell]]) -> list[str]:
        return [line(row, above) for row, above in zip(rows, [[], *rows], strict=False)]

    title = re.sub(r"(?<=\()\S+(?=\)$)", lambda found: names.get(found[0], found[0]), table.title)
    caption = " ".join([f"{title}.", *_how_to_read(table, settings, counts), table.caption.replace("`", "")])
    label, floats = f"tab:{run}-{table.name}".replace("_", "-"), []
    for number, rows in enumerate(_pages(table.rows), 1):
        body = lines([[row[column] for column in own] for row in rows])
        if published := _published_rows(table, rows, own):
            body += [r"\midrule", _line([rf"\multicolumn{{{len(own)}}}{{l}}{{\emph{{Published}}}}"]), *lines(published)]
        floats += [
            OPENING,
            rf"\caption{{{escape_latex(caption.strip() if number == 1 else f'{title}, continued.')}}}",
            rf"\label{{{label}{f'-{number}' * (number > 1)}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{''.join('l' if column < table.labels else 'r' for column in own)}}}",
            *(r"\toprule", *_header(table, own, names), r"\midrule", *body, r"\bottomrule"),
            "\\end{tabular}}\n\\end{table}",
        ]
    return "\n".join([r"% Needs \usepackage{booktabs}. With graphicx, a wide table shrinks to fit.", *floats, ""])


def escape_latex(text: str) -> str:
    return "".join(ESCAPED.get(character, character) for character in text)


def _named(text: str, names: dict[str, str]) -> str:
    return re.sub(r"[^ /]+", lambda word: names.get(word[0], word[0]), text)


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell, settings: TableSettings, shows_count: bool) -> str:
    text, after = escape_latex(cell.text), ""
    if cell.estimate and cell.spec:
        text, spread = (re.sub(r"^([-+])", r"$\1$", each) for each in cell.numbers(settings))
        after = rf"\,$\pm$\,{spread}" * bool(spread) + f" ({cell.estimate.seeds})" * (shows_count and cell.is_counted)
    return (rf"\textbf{{{text}}}" if cell.bold else text) + (rf"{{\scriptsize{after}}}" if after else "")


def _header(table: Table, own: list[int], names: dict[str, str]) -> list[str]:
    groups = [table.groups.get(column, "") for column in own]
    titles = [table.header[column].removeprefix(group).strip() for column, group in zip(own, groups, strict=True)]
    titles = [_named(title, names) for title in titles] if table.estimated else titles
    titles = [escape_latex(title[:1].upper() + title[1:]) for title in titles]
    shown = [escape_latex(names.get(group, group)) for group in groups]
    if not any(group and title for group, title in zip(groups, titles, strict=True)):
        return [_line([group or title for group, title in zip(shown, titles, strict=True)])]
    spans, rules, start = [], "", 1
    for group, members in groupby(shown):
        width = len(list(members))
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{group}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}" * bool(group)
        start += width
    return [_line(spans), rules, _line(titles)]


def _published_rows(table: Table, rows: list[list[Cell]], own: list[int]) -> list[list[Cell]]:
    """Moves each column of published figures below ours, which halves the table's width."""

    def published(row: list[Cell], column: int) -> Cell:
        return row[column + 1] if column + 1 < len(row) and column + 1 not in own else Cell("–")

    found = [[*row[: table.labels], *(published(row, column) for column in own[table.labels :])] for row in rows]
    return [row for row in found if any(cell.text != "–" for cell in row[table.labels :])]


def _pages(rows: list[list[Cell]]) -> list[list[list[Cell]]]:
    """Keeps the rows with the same first cell together, where they fit."""
    pages: list[list[list[Cell]]] = [[]]
    for _, members in groupby(rows, lambda row: row[0].text):
        group = list(members)
        for part in (group[start : start + ROWS_ON_A_PAGE] for start in range(0, len(group), ROWS_ON_A_PAGE)):
            if len(pages[-1]) + len(part) > ROWS_ON_A_PAGE:
                pages.append([])
            pages[-1] += part
    return pages


def _how_to_read(table: Table, settings: TableSettings, counts: set[int]) -> list[str]:
    if counts <= {1}:
        return ["Each figure is from one run."] if counts else []
    over = f"{min(counts)} {table.over}" if len(counts) == 1 else f"the number of {table.over} in brackets"
    first, *others = dict.fromkeys(SPREADS[cell.spread(settings)] for cell in table.estimated)
    sentences = [
        f"Each figure is the mean ± {first}, over {over}.",
        *(f"For a difference, ± is {each}." for each in others),
    ]
    has_lead = any(cell.bold and not cell.is_difference for cell in table.estimated)
    return [*sentences, *["Bold marks a lead over every rival, by 95% intervals paired by seed."] * has_lead]
