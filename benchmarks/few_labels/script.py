"""The practitioner's script: DINOv2's last layer, and logistic regression. As a command, it embeds a folder."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

DINO, SIZE = "facebook/dinov2-small", 224
BATCH = 32


@torch.no_grad()
def embed(files: list[Path]) -> np.ndarray:
    """The class token, with the library's own preprocessing, in float32."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor, model = AutoImageProcessor.from_pretrained(DINO), AutoModel.from_pretrained(DINO).to(device)
    features = []
    for start in range(0, len(files), BATCH):
        images = [Image.open(file).convert("RGB") for file in files[start : start + BATCH]]
        features.append(model(**processor(images, return_tensors="pt").to(device)).pooler_output.cpu())
    return torch.cat(features).numpy()


def classify(features: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
    return LogisticRegression(max_iter=1000).fit(features[labels >= 0], labels[labels >= 0]).predict(features[asked])


if __name__ == "__main__":
    print(embed(sorted(Path(sys.argv[1]).iterdir())).shape)
