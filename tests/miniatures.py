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


def pickled(content):
    """Gives the bytes that Python 2 and its NumPy wrote: raw strings, and the module's former name."""

    def text(value):
        return b"T" + len(value).to_bytes(4, "little") + value

    def one(value):
        if isinstance(value, np.ndarray):
            start = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1"
            kind = b"cnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
            return (
                start + b"(" + b"".join(map(one, value.shape)) + b"t" + kind + b"\x89" + text(value.tobytes()) + b"tb"
            )
        if isinstance(value, list):
            return b"](" + b"".join(map(one, value)) + b"e"
        return text(value.encode()) if isinstance(value, str) else b"J" + value.to_bytes(4, "little")

    return b"\x80\2}(" + b"".join(one(key) + one(value) for key, value in content.items()) + b"u."


def torchvisions_cifar(name):
    """Has the images of `cifar10` or `cifar100`."""

    def batch(labels, key):
        data = np.frombuffer(records(labels), np.uint8).reshape(len(labels), -1)[:, 1:]
        return pickled({"data": data, key: labels})

    if name == "cifar100":
        files = dict.fromkeys(["train", "test"], batch(LABELS, "fine_labels"))
        files["meta"] = pickled({"fine_label_names": ["apple", "aquarium_fish"]})
        return {"cifar-100-python.tar.gz": tar({f"cifar-100-python/{file}": data for file, data in files.items()})}
    files = {f"data_batch_{n}": batch([0, 1] * (1 + (n == 1)), "labels") for n in range(1, 6)}
    files |= {
        "test_batch": batch(LABELS, "labels"),
        "batches.meta": pickled({"label_names": ["airplane", "automobile"]}),
    }
    return {"cifar-10-python.tar.gz": tar({f"cifar-10-batches-py/{file}": data for file, data in files.items()})}


def stl10():
    columns = [pixels(label, i, 96, 96).transpose(2, 1, 0).tobytes() for i, label in enumerate(LABELS)]
    files = {"class_names.txt": "airplane\nbird\n", "unlabeled_X.bin": b"".join(columns[:4])}
    for split in ("train", "test"):
        files |= {f"{split}_X.bin": b"".join(columns), f"{split}_y.bin": bytes(label + 1 for label in LABELS)}
    return {"stl10_binary.tar.gz": tar({f"stl10_binary/{name}": data for name, data in files.items()})}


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
