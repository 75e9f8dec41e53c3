import struct
import zlib

import numpy as np
import png
import pytest
from PIL import Image

import actune
from actune.errors import ActuneError

from samples import picture


def test_every_pngsuite_file_equals_an_independent_decoding(real_images):
    files = sorted(real_images("image-formats.zip").glob("pngsuite/*.png"))
    assert len(files) == 161
    wrong = []
    for file in files:
        reader = png.Reader(bytes=file.read_bytes())
        reader.preamble()
        reader.sbit = None  # advice on precision, which viewers ignore
        width, height, rows, info = reader.asRGBA()
        rgba = np.array(list(rows), float).reshape(height, width, 4) / (2 ** info["bitdepth"] - 1)
        on_white = 255 * (rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:])
        if np.abs(actune.read_image(file) - on_white).max() > 2:
            wrong.append(file.name)
    assert wrong == []


def test_the_eight_exif_orientations_give_one_picture(real_images):
    upright, *others = map(actune.read_image, sorted(real_images("image-formats.zip").glob("exif/*.jpg")))
    assert len(others) == 7 and upright.shape[1] > upright.shape[0]
    # Each photograph shows its own number, so they are not quite equal.
    assert max(np.abs(other.astype(float) - upright).mean() for other in others) < 4
    assert np.abs(upright[:, ::-1].astype(float) - upright).mean() > 20


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *(("JPEG", mode) for mode in ("RGB", "L", "CMYK")),
        *(("PNG", mode) for mode in ("RGBA", "LA", "P", "1")),
        *(("TIFF", mode) for mode in ("RGB", "CMYK")),
        ("WEBP", "RGB"),
        ("BMP", "RGB"),
        ("GIF", "P"),
    ],
)
def test_formats_and_modes_under_a_wrong_extension(tmp_path, format, mode):
    image = picture(0, (90, 40)).convert(mode)
    image.save(tmp_path / "a.JPG", format, quality=95) if format == "JPEG" else image.save(tmp_path / "a.JPG", format)
    pixels = actune.read_image(str(tmp_path / "a.JPG"))
    assert pixels.shape == (40, 90, 3) and pixels.dtype == np.uint8
    assert np.abs(pixels - np.asarray(image.convert("RGB"), float)).mean() < 5


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_orientation_is_applied_once(tmp_path, format):
    upright, exif = picture(1, (60, 40)), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a", format, exif=exif)
    assert np.abs(actune.read_image(tmp_path / "a") - np.asarray(upright, float)).mean() < 8


@pytest.mark.parametrize(
    ("format", "dtype", "top"),
    [("PNG", "<u2", 65535), ("TIFF", ">u2", 65535), ("TIFF", "f4", 1.001), ("TIFF", "i4", 255)],
)
def test_deep_greys_are_scaled_not_clipped(tmp_path, format, dtype, top):
    Image.fromarray((np.array([[0, 0.2, 1]]) * top).astype(dtype)).save(tmp_path / "a", format)
    assert actune.read_image(tmp_path / "a")[0, :, 0].tolist() == [0, 51, 255]


def test_transparency_becomes_white(tmp_path):
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "a.png")
    assert actune.read_image(tmp_path / "a.png").min() == 255


def test_unreadable_files_name_their_cause(tmp_path):
    picture(0, (200, 200)).save(tmp_path / "whole.png")
    whole = (tmp_path / "whole.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 13_200, 13_200) + whole[24:29]
    files = {
        "damaged": whole[: len(whole) // 2],
        "not an image": b"",
        "limit of 170,000,000": whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:],
    }
    for cause, content in files.items():
        (tmp_path / "bad.png").write_bytes(content)
        with pytest.raises(ActuneError, match=f"bad.png: .*{cause}"):
            actune.read_image(tmp_path / "bad.png")
    with pytest.raises(ActuneError, match="No such file"):
        actune.read_image(tmp_path / "absent.png")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(("kind", "value"), [(2, b"abc\0"), (3, b"\1\0\0\0"), (9, b"\xff\xff\xff\xff")])
@pytest.mark.parametrize("tag", [0, 2, 5])
def test_an_odd_gps_entry_leaves_a_photograph_upright(tmp_path, format, tag, kind, value):
    main = struct.pack("<HHHIIHHIII", 2, 0x0112, 3, 1, 6, 0x8825, 4, 1, 38, 0)
    gps = struct.pack("<HHHI4sI", 1, tag, kind, 4 if kind == 2 else 1, value, 0)
    picture(1, (40, 60)).save(tmp_path / "a", format, exif=b"Exif\0\0II*\0\x08\0\0\0" + main + gps)
    assert actune.read_image(tmp_path / "a").shape == (40, 60, 3)


def test_a_large_colour_profile_is_no_damage(tmp_path):
    picture(0).save(tmp_path / "a.png", icc_profile=bytes(5_000_000))
    assert (actune.read_image(tmp_path / "a.png") == np.asarray(picture(0))).all()


def test_16_bit_colour_planes_are_refused_not_misread(tmp_path):
    shorts = {256: [1], 257: [1], 258: [16] * 3, 262: [2], 273: [200, 202, 204], 277: [3], 279: [2] * 3, 284: [2]}
    entries, lists = b"", b""
    for tag, values in shorts.items():
        entries += struct.pack("<HHII", tag, 3, len(values), 150 + len(lists) if values[1:] else values[0])
        lists += struct.pack(f"<{len(values)}H", *values)
    header = b"II*\0" + struct.pack("<IH", 8, len(shorts)) + entries
    (tmp_path / "a.tif").write_bytes((header.ljust(150, b"\0") + lists).ljust(206, b"\0"))
    with pytest.raises(ActuneError, match="a plane for each colour"):
        actune.read_image(tmp_path / "a.tif")
