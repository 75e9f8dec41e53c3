"""Lists the public datasets, with their addresses and checksums."""

from dataclasses import dataclass
from typing import NamedTuple

from actune.registry import Entry, Registry

FASHION = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
TORONTO = "https://www.cs.toronto.edu/~kriz"
STANFORD = "http://ufldl.stanford.edu/housenumbers"
OXFORD = "https://www.robots.ox.ac.uk/~vgg/data"
SIZES = {
    "fashion-mini": (6000, 2000, 10, 28),
    "digits": (1200, 597, 10, 8),
    "fashion-mnist": (60_000, 10_000, 10, 28),
    "cifar10": (50_000, 10_000, 10, 32),
    "cifar100": (50_000, 10_000, 100, 32),
    "tiny-imagenet": (100_000, 10_000, 200, 64),
    "svhn": (73_257, 26_032, 10, 32),
    "food101": (75_750, 25_250, 101, 224),
    "dtd": (1880, 1880, 47, 224),
    "pets": (3680, 3669, 37, 224),
    "aircraft": (3334, 3333, 100, 224),
    "stl10": (105_000, 8000, 10, 96),
}
LABELLED = {"stl10": 5000}  # of the training images, where that is not all
# The archives that torchvision downloads, with their MD5. Each can take the place of ours, and is never downloaded.
STAND_INS = {
    "cifar-10-binary.tar.gz": ("cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a"),
    "cifar-100-binary.tar.gz": ("cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85"),
}


class File(NamedTuple):
    md5: str
    size: int  # in bytes


@dataclass(frozen=True, kw_only=True)
class Dataset(Entry):
    """Describes a dataset. `code` is a function from the folder of its files to a Published."""

    reader: str  # that function's name in manifests
    files: dict[str, File]  # by address. Without any, the files come with actune, or its code has the images.
    sizes: tuple[int, int, int, int] | None = None  # for `actune estimate`: training and test images, classes, side


DATASETS: Registry[Dataset] = Registry("dataset")


def _register(name: str, reader: str, files: dict[str, File]) -> None:
    code = f"actune.data.datasets.readers:{reader}"
    DATASETS.register(name, Dataset(code=code, reader=reader, files=files, sizes=SIZES[name]))


_register("fashion-mini", "fashion_mnist", {})
_register("digits", "digits", {})
_register(
    "fashion-mnist",
    "fashion_mnist",
    {
        f"{FASHION}/train-images-idx3-ubyte.gz": File("8d4fb7e6c68d591d4c3dfef9ec88bf0d", 26_421_880),
        f"{FASHION}/train-labels-idx1-ubyte.gz": File("25c81989df183df01b3e8a0aad5dffbe", 29_515),
        f"{FASHION}/t10k-images-idx3-ubyte.gz": File("bef4ecab320f06d8554ea6380940ec79", 4_422_102),
        f"{FASHION}/t10k-labels-idx1-ubyte.gz": File("bb300cfdad3c16e7a12a480ee83cd310", 5_148),
    },
)
_register(
    "cifar10", "cifar10", {f"{TORONTO}/cifar-10-binary.tar.gz": File("c32a1d4ab5d03f1284b67883e8d87530", 170_052_171)}
)
_register(
    "cifar100",
    "cifar100",
    {f"{TORONTO}/cifar-100-binary.tar.gz": File("03b5dce01913d631647c71ecec9e9cb8", 168_513_733)},
)
_register(
    "tiny-imagenet",
    "tiny_imagenet",
    {"http://cs231n.stanford.edu/tiny-imagenet-200.zip": File("90528d7ca1a48142e341f4ef8d21d0de", 248_100_043)},
)
_register(
    "svhn",
    "svhn",
    {
        f"{STANFORD}/train_32x32.mat": File("e26dedcc434d2e4c54c9b2d4a06d8373", 182_040_794),
        f"{STANFORD}/test_32x32.mat": File("eb5a983be6a315427106f1b164d9cef3", 64_275_384),
    },
)
_register(
    "food101",
    "food101",
    {"http://data.vision.ee.ethz.ch/cvl/food-101.tar.gz": File("85eeb15f3717b99a5da872d97d918f87", 4_996_278_331)},
)
_register(
    "dtd", "dtd", {f"{OXFORD}/dtd/download/dtd-r1.0.1.tar.gz": File("fff73e5086ae6bdbea199a49dfb8a4c1", 625_239_812)}
)
_register(
    "pets",
    "pets",
    {
        f"{OXFORD}/pets/data/images.tar.gz": File("5c4f3ee8e5d25df40f4fd59a7f44e54c", 791_918_971),
        f"{OXFORD}/pets/data/annotations.tar.gz": File("95a8c909bbe2e81eed6a22bccdf3f68f", 19_173_078),
    },
)
_register(
    "aircraft",
    "aircraft",
    {
        f"{OXFORD}/fgvc-aircraft/archives/fgvc-aircraft-2013b.tar.gz": File(
            "d4acdd33327262359767eeaa97a4f732", 2_753_340_328
        )
    },
)
_register(
    "stl10",
    "stl10",
    {
        "http://ai.stanford.edu/~acoates/stl10/stl10_binary.tar.gz": File(
            "91f7769df0f17e558f3565bffb0c7dfb", 2_640_397_119
        )
    },
)
