"""CVAT's export "for images", whose tags are labels of whole images."""

import io
from pathlib import Path
from xml.etree import ElementTree

from actune.data.folders.tables.cells import BadTable, Reading, clean, listed, not_read


def read_cvat(path: Path, content: bytes) -> Reading:
    rows = [["file", "label", "subset"]]
    try:
        for _, element in ElementTree.iterparse(io.BytesIO(content)):
            if element.tag == "image" and "name" in element.attrib:
                # An image without a tag may not have been looked at yet.
                tags = listed(clean(tag.get("label", "")) for tag in element.iterfind("tag")) or ""
                rows.append([clean(element.attrib["name"]), tags, element.get("subset", "")])
                element.clear()
    except ElementTree.ParseError as error:
        raise BadTable(path, f"it is not valid XML ({error}).") from None
    if element.tag != "annotations" or len(rows) == 1:
        raise not_read(path, "XML other than CVAT's export for images")
    if not any(label for _, label, _ in rows[1:]):
        raise BadTable(path, "it has no tags, which are CVAT's labels of whole images. Boxes and shapes are not read.")
    return Reading(lambda: enumerate(rows), has_header=True)
