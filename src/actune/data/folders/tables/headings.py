"""What the heading of a column says about it."""

import re

PATH = re.compile(r"(image|img|file|photo|picture)?(file)?(path|name|id)?s?")
LABEL = re.compile(r"(class|label|category|species|breed|target|tag|diagnosis)(name|label|id|s|es)?")
SURE_LABEL = re.compile(r"(class|label).*")  # the others may stand beside the column that is meant
VAGUE_LABEL = re.compile(r"(category|tag).*")
SPLIT = re.compile(r"split|set|subset|partition")
# Label Studio's own columns, and what people usually note beside a label.
BESIDE_LABEL = re.compile(
    rf"id|(annotat|creat|updat|review|labell?)(ion|or|ed|er)(id|at|by)?|leadtime|agreement|{SPLIT.pattern}|fold"
    r"|notes?|comments?|remarks?|date|time|year|url|source|licen[cs]e|author|photographer|camera|site|location"
    r"|width|height|size|(patient|subject|group|lesion)(id)?|age|sex"
)
GROUP = re.compile(
    r"(patient|subject|participant|person|individual|group|lesion|case|specimen|slide|video|clip|sequence|study|series)"
    r"(id|name|no|number)?"
)
FLAG = re.compile(r"(is|has)([_ -]|[A-Z]).*")  # on the heading as it is written
GUESS = "model's guess"  # marks the table of images to label next, which actune writes itself


def plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def says(kind: re.Pattern[str], text: str) -> bool:
    return bool(kind.fullmatch(plain(text)))
