"""Each public dataset in its official layout, with two classes: dark images, then light ones."""

import gzip
import hashlib
import io
import json
import tarfile
import zipfile

import numpy as np
from PIL import Image
from scipy.io import savemat

LABELS = [0, 1] * 6
SHADES = (60, 190)


def pixels(label, index, height=32, width=32):
    """Redder than blue, and brighter at the top, so that swapped axes show."""
    array = np.random.default_rng(index).integers(-10, 10, (height, width, 3)) + SHADES[label] + [25, 0, -25]
    array[: height // 2] += 20
    return array.astype(np.uint8)


def encoded(array, format="JPEG", mode="RGB"):
    stream = io.BytesIO()
    Image.fromarray(array).convert(mode).save(stream, format)
    return stream.getvalue()


def photo(label, index, **options):
    return encoded(pixels(label, index, 48, 60), **options)


def tar(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, content in members.items():
            content = content.encode() if isinstance(content, str) else content
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return stream.getvalue()


def fashion_mnist():
    def idx(array):
        return gzip.compress(bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes())

    images = np.stack([pixels(label, i, 28, 28)[..., 1] for i, label in enumerate(LABELS)])
    parts = {"images-idx3": images, "labels-idx1": np.array(LABELS, np.uint8)}
    return {f"{split}-{name}-ubyte.gz": idx(array) for split in ("train", "t10k") for name, array in parts.items()}


def records(labels, coarse=b""):
    planes = [pixels(label, i).transpose(2, 0, 1).tobytes() for i, label in enumerate(labels)]
    return b"".join(coarse + bytes([label]) + plane for label, plane in zip(labels, planes, strict=True))


def cifar10():
    files = {f"data_batch_{n}.bin": records([0, 1] * (1 + (n == 1))) for n in range(1, 6)}
    files |= {"test_batch.bin": records(LABELS), "batches.meta.txt": "airplane\nautomobile\n\n"}
    return {"cifar-10-binary.tar.gz": tar({f"cifar-10-batches-bin/{name}": data for name, data in files.items()})}


def cifar100():
    files = dict.fromkeys(["train.bin", "test.bin"], records(LABELS, b"\x13"))
    files["fine_label_names.txt"] = "apple\naquarium_fish\n"
    return {"cifar-100-binary.tar.gz": tar({f"cifar-100-binary/{name}": data for name, data in files.items()})}


def svhn():
    stream = io.BytesIO()
    images = np.stack([pixels(label, i) for i, label in enumerate(LABELS)], axis=-1)
    savemat(stream, {"X": images, "y": np.array([[label or 10] for label in LABELS], np.uint8)})
    return dict.fromkeys(["train_32x32.mat", "test_32x32.mat"], stream.getvalue())


def tiny_imagenet():
    wnids, stream = ["n01", "n02"], io.BytesIO()
    files = {"wnids.txt": "n02\nn01\n", "test/images/test_0.JPEG": photo(0, 0), "train/n01/n01_boxes.txt": ""}
    files["val/val_annotations.txt"] = "".join(f"val_{i}.JPEG\t{wnids[y]}\t0\t0\t9\t9\n" for i, y in enumerate(LABELS))
    for i, y in enumerate(LABELS):
        files[f"train/{wnids[y]}/images/{wnids[y]}_{i}.JPEG"] = photo(y, i, mode="RGB" if i else "L")
        files[f"val/images/val_{i}.JPEG"] = photo(y, i)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"tiny-imagenet-200/{name}", content)
    return {"tiny-imagenet-200.zip": stream.getvalue()}


def food101():
    files, names = {}, ["apple_pie", "waffles"]
    for split in ("train", "test"):
        stems = {f"{names[y]}/{split}{i}": photo(y, i) for i, y in enumerate(LABELS)}
        files |= {f"food-101/images/{stem}.jpg": content for stem, content in stems.items()}
        listing = {name: [stem for stem in stems if stem.startswith(name)] for name in reversed(names)}
        files[f"food-101/meta/{split}.json"] = json.dumps(listing)
    return {"food-101.tar.gz": tar(files)}


def dtd():
    files = {}
    for split in ("train", "val", "test"):
        paths = {f"{['banded', 'woven'][y]}/{split}_{i}.jpg": photo(y, i) for i, y in enumerate(LABELS)}
        files |= {f"dtd/images/{path}": content for path, content in paths.items()}
        files[f"dtd/labels/{split}1.txt"] = "\n".join(paths)
    return {"dtd-r1.0.1.tar.gz": tar(files)}


def pets():
    images, annotations = {}, {}
    disguises = {0: {"format": "GIF"}, 1: {"format": "PNG", "mode": "RGBA"}}
    for offset, split in [(0, "trainval"), (100, "test")]:
        stems = [f"{['Abyssinian', 'american_bulldog'][y]}_{offset + i}" for i, y in enumerate(LABELS)]
        images |= {f"images/{stems[i]}.jpg": photo(y, i, **disguises.get(i, {})) for i, y in enumerate(LABELS)}
        annotations[f"annotations/{split}.txt"] = "".join(f"{stems[i]} {y + 1} 1 1\n" for i, y in enumerate(LABELS))
    return {"images.tar.gz": tar(images), "annotations.tar.gz": tar(annotations)}


def aircraft():
    names = ["707-320", "Cessna 172"]
    files = {"variants.txt": "\n".join(names)}
    for number, split in enumerate(("train", "val", "test")):
        files[f"images_variant_{split}.txt"] = "".join(f"0{number}{i} {names[y]}\n" for i, y in enumerate(LABELS))
        for i, y in enumerate(LABELS):
            with_banner = np.concatenate([pixels(y, i, 48, 60), np.zeros((20, 60, 3), np.uint8)])
            files[f"images/0{number}{i}.jpg"] = encoded(with_banner)
    return {"fgvc-aircraft-2013b.tar.gz": tar({f"fgvc-aircraft-2013b/data/{n}": data for n, data in files.items()})}


def publish(server, *datasets):
    """Puts the datasets on the server, and returns the `download` settings that fetch them."""
    files = {name: content for d in datasets for name, content in globals()[d.replace("-", "_")]().items()}
    for name, content in files.items():
        (server.folder / name).write_bytes(content)
    return {"mirror": server.url, "checksums": {n: hashlib.md5(content).hexdigest() for n, content in files.items()}}
