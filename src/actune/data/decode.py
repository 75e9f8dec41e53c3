"""The one way from a file to a picture, for training and for prediction."""

import io
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image, ImageFile

from actune.data.decoding import FIRST, LATEST, Decoding
from actune.data.formats import FITS, TIFF, open_image
from actune.data.picture import Picture
from actune.data.readers import everyday, first
from actune.data.readers.pages import MAX_PIXELS, NotRead, one_picture
from actune.data.settings import DecodingSettings
from actune.errors import ActuneError
from actune.schema import as_in_yaml, validate

USUAL = Decoding()
LONGEST_SIDE = 2048  # of a picture that is taken at its own size


class UnreadableImage(ActuneError):
    def __init__(self, source: object, reason: str) -> None:
        super().__init__(f"Cannot read {source}: {reason}")
        self.reason = reason


def read_image(
    path: str | os.PathLike[str],
    window: tuple[float, float] | None = None,
    bands: Sequence[int] | None = None,
    decoder: int = LATEST,
) -> np.ndarray:
    """Gives the picture in a file as an upright uint8 sRGB array (H, W, 3).

    `window` holds the values that become black and white, if it has more than 8 bits. `bands` are the bands or pages
    that become red, green and blue, counted from 1. `read_image(path, *model.decoding)` reads as a model does.
    """
    if window and not window[0] < window[1]:
        raise ActuneError(f"window should be (black, white), the lower first, not {window}.")
    checked = validate(DecodingSettings, as_in_yaml({"bands": bands, "decoder": decoder}))
    decoding = Decoding.of(window, checked.bands, decoder)
    return np.array(decode(Path(path), decoding).rgb(decoding.window))


def read_bytes(path: Path) -> bytes:
    with _naming_the_cause(path):
        _require_file(path)
        return path.read_bytes()


def stated_size(path: Path) -> tuple[int, int]:
    """Gives the width and height by the file's header, or zeros if it has none."""
    try:
        _require_file(path)
        with path.open("rb") as stream:
            reader = _scientific_reader(stream.peek(len(FITS)))
            return reader.stated_size(stream) if reader else open_image(stream).size
    except Exception:  # the audit says what is wrong with it
        return 0, 0


def read_square(source: Path | bytes, side: int, decoding: Decoding = USUAL) -> np.ndarray:
    return to_square(decode(source, decoding).rgb(decoding.window), side)


def read_published(source: Path | bytes | np.ndarray, banner: int = 0) -> Image.Image:
    """Gives a public dataset's picture, as every release has read it, without the `banner` rows at its bottom."""
    image = Image.fromarray(source) if isinstance(source, np.ndarray) else decode(source, Decoding(decoder=FIRST)).rgb()
    return image.crop((0, 0, image.width, image.height - banner)) if banner else image


def to_square(image: Image.Image, side: int) -> np.ndarray:
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def to_own_size(image: Image.Image) -> np.ndarray:
    return np.array(image.resize(own_size(*image.size), Image.Resampling.BILINEAR))


def own_size(width: int, height: int) -> tuple[int, int]:
    """Keeps a picture's size, unless it is longer than LONGEST_SIDE."""
    return scaled_to(width, height, min(LONGEST_SIDE, max(width, height)))


def scaled_to(width: int, height: int, longest: int) -> tuple[int, int]:
    scale = longest / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def decode(source: Path | bytes | Image.Image, decoding: Decoding = USUAL) -> Picture:
    with _naming_the_cause(source if isinstance(source, Path) else "an image"):
        if isinstance(source, Image.Image):
            if decoding.decoder == FIRST:
                return first.from_pillow(source)
            if not (file := _file_behind(source)):
                return everyday.from_pillow(source, decoding.bands)
            source = file
        content = read_bytes(source) if isinstance(source, Path) else source
        if decoding.decoder == FIRST:
            return first.read(content)
        if reader := _scientific_reader(content):
            return one_picture(reader.read_pages(content), decoding.bands)
        return everyday.read(content, decoding.bands)


def _scientific_reader(start: bytes) -> ModuleType | None:
    """Imports the reader only now, since few folders need it."""
    if not start.startswith((*TIFF, FITS)):
        return None
    from actune.data.readers import fits, tiff

    return fits if start.startswith(FITS) else tiff


def _file_behind(image: Any) -> bytes | None:
    """Gives the image's file, which may hold bits and pages that Pillow drops; or None if the image was edited."""
    if not isinstance(image, ImageFile.ImageFile) or image.format in ("JPEG", "MPO"):
        return None
    with suppress(OSError, ValueError, AttributeError):  # the file may be closed or gone
        if image.tell():
            return None
        is_unread = bool(image.tile and image.fp)
        if image.filename and not is_unread:
            content = Path(os.fsdecode(image.filename)).read_bytes()
        else:
            stream: Any = image.fp or image._fp
            stream.seek(0)
            content = stream.read()
        opened = open_image(io.BytesIO(content))
        return content if is_unread or (opened.size, opened.tobytes()) == (image.size, image.tobytes()) else None
    return None


@contextmanager
def _naming_the_cause(name: object) -> Iterator[None]:
    try:
        yield
    except UnreadableImage:
        raise
    except NotRead as error:
        raise UnreadableImage(name, str(error)) from None
    except Image.DecompressionBombError:
        raise UnreadableImage(name, f"it has more than the limit of {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage(name, "it is not an image in a format that actune reads") from None
    except Exception as error:  # the libraries raise many types on damaged files
        raise UnreadableImage(name, getattr(error, "strerror", None) or f"it is damaged ({error})") from None


def _require_file(path: Path) -> None:
    if path.is_file():
        return
    if path.is_symlink() and not path.exists():
        raise UnreadableImage(path, f"it is a link to {path.readlink()}, which is missing")
    path.stat()  # names the cause, if it is missing
    raise UnreadableImage(path, "it is a folder that cannot be read" if path.is_dir() else "it is not an ordinary file")


# MAX_PIXELS is the limit here; Pillow would warn from half of it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module=r"PIL\.")
