"""The one image decoder, for training and for prediction."""

import io
import os
import struct
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from actune.data.formats import open_image
from actune.data.intensity import Window, own_window, to_bytes
from actune.errors import ActuneError

# Above a 150-megapixel medium-format camera, and below where Pillow itself refuses.
MAX_PIXELS = 170_000_000
TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
OTHER_BYTE_ORDER = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}


class UnreadableImage(ActuneError):
    def __init__(self, source: object, reason: str) -> None:
        super().__init__(f"Cannot read {source}: {reason}")
        self.reason = reason


@dataclass(frozen=True)
class Picture:
    """Upright."""

    image: Image.Image
    values: np.ndarray | None  # if it has more than 8 bits

    def rgb(self, window: Window | None = None) -> Image.Image:
        """Transparent parts become white."""
        image = self.image
        if self.values is not None and self.values.ndim == 2:
            grey = to_bytes(self.values, window or own_window(self.values))
            if "transparency" in image.info:
                grey[self.values == image.info["transparency"]] = 255
            return Image.fromarray(grey).convert("RGB")
        if self.values is not None and window:
            image = Image.fromarray(to_bytes(self.values, window))
            if self.image.has_transparency_data:
                image.putalpha(self.image.convert("RGBA").getchannel("A"))
        if image.has_transparency_data:
            paper = Image.new("RGBA", image.size, "white")
            return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
        return image if image.mode == "RGB" else image.convert("RGB")


def read_image(path: str | os.PathLike[str], window: tuple[float, float] | None = None) -> np.ndarray:
    """The picture in a file as an upright uint8 RGB array (H, W, 3). Transparent parts become white.

    If it has more than 8 bits, `window` gives the values that become black and white. A model's `window` has its own.
    """
    if window and not window[0] < window[1]:
        raise ActuneError(f"window should be (black, white), the lower first, not {window}.")
    return np.array(decode(Path(path)).rgb(Window(*window) if window else None))


def read_bytes(path: Path) -> bytes:
    try:
        _require_file(path)
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(path, error.strerror or str(error)) from None


def stated_size(path: Path) -> tuple[int, int]:
    """Width and height by the file's header; zeros if it has none."""
    try:
        _require_file(path)
        with path.open("rb") as stream:
            return open_image(stream).size
    except Exception:  # the audit says what is wrong with it
        return 0, 0


def read_square(
    source: Path | bytes | np.ndarray, side: int, banner: int = 0, window: Window | None = None
) -> np.ndarray:
    """A picture resized to `side` by `side`, without the `banner` rows at its bottom."""
    image = Image.fromarray(source) if isinstance(source, np.ndarray) else decode(source).rgb(window)
    if banner:
        image = image.crop((0, 0, image.width, image.height - banner))
    return to_square(image, side)


def to_square(image: Image.Image, side: int) -> np.ndarray:
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def decode(source: Path | bytes) -> Picture:
    name = source if isinstance(source, Path) else "an image"
    try:
        if isinstance(source, bytes):
            return _decode(io.BytesIO(source), name)
        _require_file(source)
        with source.open("rb") as stream:
            return _decode(stream, name)
    except UnreadableImage:
        raise
    except Image.DecompressionBombError:
        raise UnreadableImage(name, f"it has more than the limit of {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage(name, "it is not an image in a format that actune reads") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise UnreadableImage(name, getattr(error, "strerror", None) or f"it is damaged ({error})") from None


def _require_file(path: Path) -> None:
    if path.is_file():
        return
    if path.is_symlink() and not path.exists():
        raise UnreadableImage(path, f"it is a link to {path.readlink()}, which is missing")
    path.stat()  # names the cause, if it is missing
    raise UnreadableImage(path, "it is a folder that cannot be read" if path.is_dir() else "it is not an ordinary file")


def _decode(stream: BinaryIO, name: object) -> Picture:
    image = open_image(stream)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if _has_deep_planes(image):
        raise UnreadableImage(name, "it is a 16-bit TIFF with a plane for each colour; save it with them interleaved")
    low_bytes = _low_bytes(stream) if _is_deep_colour(image) else None
    if low_bytes:
        image = _upright(image)
        return Picture(image, (np.asarray(image).astype(np.uint16) << 8 | np.asarray(low_bytes))[..., :3])
    return from_pillow(image)


def from_pillow(image: Image.Image) -> Picture:
    image = _upright(image)
    if image.mode.startswith("I") or image.mode == "F":
        return Picture(image, np.asarray(image))
    return Picture(
        image if image.mode in ("RGB", "RGBA") or image.has_transparency_data else image.convert("RGB"), None
    )


def _has_deep_planes(image: Any) -> bool:
    """Pillow reads those, if they are not compressed, as if they had 8 bits, which gives noise."""
    is_planar = image.format == "TIFF" and [_raw_mode(tile) for tile in image.tile[:1]] == ["R"]
    return is_planar and image.tag_v2.get(ExifTags.Base.BitsPerSample, (8,))[0] > 8


def _is_deep_colour(image: Any) -> bool:
    modes = [_raw_mode(tile) for tile in image.tile] if image.format in ("PNG", "TIFF") else []
    return bool(modes) and all(mode[:-4] in ("RGB", "RGBA") and mode[-4:] in OTHER_BYTE_ORDER for mode in modes)


def _low_bytes(stream: BinaryIO) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one."""
    image: Any = open_image(stream)
    for number, tile in enumerate(image.tile):
        swapped = _raw_mode(tile)[:-4] + OTHER_BYTE_ORDER[_raw_mode(tile)[-4:]]
        image.tile[number] = tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))
    return _upright(image)


def _raw_mode(tile: Any) -> str:
    return str(tile.args if isinstance(tile.args, str) else tile.args[0])


def _upright(image: Image.Image) -> Image.Image:
    """Not by `exif_transpose`, which writes all EXIF data anew, and fails on any odd entry."""
    image.load()
    try:
        turn = TO_UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, struct.error):  # broken EXIF data should not cost a good picture
        turn = None
    return image if turn is None else image.transpose(turn)


# MAX_PIXELS is the limit here; Pillow would warn from half of it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module=r"PIL\.")
