"""The one image decoder, for training and for prediction."""

import io
import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from actune.errors import ActuneError

# Above a 150-megapixel medium-format camera, and below where Pillow itself refuses.
MAX_PIXELS = 170_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF")


class UnreadableImage(ActuneError):
    def __init__(self, source: object, reason: str) -> None:
        super().__init__(f"Cannot read {source}: {reason}")
        self.reason = reason


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """The picture in a file as an upright uint8 RGB array (H, W, 3). Transparent parts become white."""
    return np.array(_decode(Path(path)))


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            path.stat()  # names the cause, if it is missing
            raise UnreadableImage(path, "it is not an ordinary file")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableImage(path, error.strerror or str(error)) from None


def decode_bytes(file: bytes) -> np.ndarray:
    """As `read_image`, from a file's content."""
    return np.array(_decode(file))


def stated_size(path: Path) -> tuple[int, int]:
    """Width and height by the file's header; zeros if it has none."""
    try:
        with Image.open(path, formats=FORMATS) as image:
            return image.size
    except Exception:  # the audit says what is wrong with it
        return 0, 0


def read_square(source: Path | bytes | np.ndarray, side: int, banner: int = 0) -> np.ndarray:
    """A picture resized to `side` by `side`, without the `banner` rows at its bottom."""
    image = Image.fromarray(source) if isinstance(source, np.ndarray) else _decode(source)
    if banner:
        image = image.crop((0, 0, image.width, image.height - banner))
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def _decode(source: Path | bytes) -> Image.Image:
    name = source if isinstance(source, Path) else "an image"
    try:
        with Image.open(source if isinstance(source, Path) else io.BytesIO(source), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            return _to_rgb(_upright(image))
    except Image.DecompressionBombError:
        raise UnreadableImage(name, f"it has more than the limit of {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        raise UnreadableImage(name, f"it is not an image in one of {', '.join(FORMATS)}") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise UnreadableImage(name, getattr(error, "strerror", None) or f"it is damaged ({error})") from None


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    try:
        return ImageOps.exif_transpose(image)
    except (SyntaxError, ValueError, TypeError):  # broken EXIF data should not cost a good picture
        return image.copy()


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips at 255, which turns 16-bit pictures white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        # Floats and 32-bit integers do not say what white is: take the first usual scale that nearly holds them.
        scales = () if image.mode.startswith("I;16") else (1, 255)
        white = next((top for top in scales if values.max() <= 2 * top), 65535)
        grey = np.rint(values.clip(0, white) * (255 / white)).astype(np.uint8)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        return Image.fromarray(grey).convert("RGB")
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


# MAX_PIXELS is the limit here; Pillow would warn from half of it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module=r"PIL\.")
