"""What a practitioner would do without actune, on a dataset of the benchmark."""

from functools import cache

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading
from torch.nn import functional as F
from torchvision.transforms import v2

from actune.devices import autocast, inference_dtype
from benchmarks.few_labels import accuracy, script
from benchmarks.few_labels.datasets import Dataset, device, remembered
from benchmarks.figures import Table

RESNET = "resnet18.a1_in1k"
BATCH, HOG_SIZE = 32, 40
RESNET_SIZE, EPOCHS, FEWEST_STEPS = 96, 10, 30


def script_features(dataset: Dataset) -> np.ndarray:
    return remembered([script.DINO, dataset.digest], lambda: script.embed(dataset.files))


@cache
def hog_features(dataset: Dataset) -> np.ndarray:
    from skimage.feature import hog  # of the extra `peers`

    greys = (Image.open(file).convert("L").resize((HOG_SIZE, HOG_SIZE)) for file in dataset.files)
    return np.stack([hog(np.asarray(grey), 9, (5, 5), (2, 2)) for grey in greys])


def label_spreading(features: np.ndarray, labels: np.ndarray, train: np.ndarray, asked: np.ndarray) -> np.ndarray:
    unit = normalize(features - features[train].mean(0))
    spreading = LabelSpreading("knn", n_neighbors=10, alpha=0.8, max_iter=200).fit(unit[train], labels[train])
    with np.errstate(invalid="ignore"):  # an image that no label has reached
        return spreading.predict(unit[asked])


def finetuned_resnet(dataset: Dataset, labels: np.ndarray, seed: int) -> np.ndarray:
    key = [RESNET, RESNET_SIZE, EPOCHS, FEWEST_STEPS, dataset.digest, labels.tolist(), seed]
    return remembered(key, lambda: _finetune(dataset, labels, seed))


def _finetune(dataset: Dataset, labels: np.ndarray, seed: int) -> np.ndarray:
    """All weights, with crops, flips, AdamW and one cycle of the learning rate."""
    torch.manual_seed(seed)
    model = timm.create_model(RESNET, pretrained=True, num_classes=len(dataset.classes))
    model.to(device(), memory_format=torch.channels_last)
    as_floats = [
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"]),
    ]
    augment = v2.Compose([v2.RandomResizedCrop(RESNET_SIZE, (0.5, 1)), v2.RandomHorizontalFlip(), *as_floats])
    resize = v2.Compose([v2.Resize((RESNET_SIZE,) * 2), *as_floats])

    def logits(rows: np.ndarray, transform: v2.Transform) -> torch.Tensor:
        images = torch.stack(
            [transform(image) for image in torch.from_numpy(dataset.catalogue.images[rows]).permute(0, 3, 1, 2)]
        )
        with autocast(device(), inference_dtype("auto", device())):
            return model(images.to(device(), memory_format=torch.channels_last)).float()

    labelled, generator = np.flatnonzero(labels >= 0), np.random.default_rng(seed)
    steps = max(FEWEST_STEPS, EPOCHS * len(labelled) // BATCH)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    for _ in range(steps):
        rows = generator.permutation(labelled)[:BATCH]
        optimizer.zero_grad()
        F.cross_entropy(logits(rows, augment), torch.from_numpy(labels[rows]).to(device())).backward()
        optimizer.step()
        schedule.step()
    model.eval()
    with torch.no_grad():
        batches = np.array_split(dataset.test, 1 + len(dataset.test) // BATCH)
        return torch.cat([logits(rows, resize) for rows in batches]).argmax(1).cpu().numpy()


def classifiers(dataset: Dataset) -> accuracy.Classify:
    features = script_features(dataset)

    def classify(labels: np.ndarray, shots: int, draw: int) -> dict[str, np.ndarray]:
        predictions = {
            "The script": script.classify(features, labels, dataset.test),
            "LabelSpreading": label_spreading(features, labels, dataset.train, dataset.test),
        }
        if shots < max(accuracy.SHOTS) or draw < 2:  # five of the longest would take longer than all else
            predictions["Fine-tuned ResNet-18"] = finetuned_resnet(dataset, labels, draw)
        return predictions

    return classify


def run() -> Table:
    return accuracy.run(classifiers)
