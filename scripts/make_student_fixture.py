"""Writes a tiny student with its predictions, and the labelling page's memory. Run it once for each new format.

python scripts/make_student_fixture.py tests/fixtures/student
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
from PIL import Image
from safetensors.torch import save_file

import actune
from actune.labelling.memory import Memory, Point
from actune.serving.outputs import write_outputs

CLASSES = ["red", "green", "blue"]

if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as root:
        os.chdir(root)
        images = np.random.default_rng(0).integers(0, 128, (120, 16, 16, 3), dtype=np.uint8)
        Path("photos").mkdir()
        for number, pixels in enumerate(images):
            pixels[..., number % 3] += 100
        for number in range(6):
            Image.fromarray(images[number]).save(f"photos/{number}.png")
        # Weights of two values, which a tiny learning rate leaves as they are, keep the archive small.
        weights = timm.create_model("test_resnet").state_dict()
        coarse = {name: each.sign() * each.std() if each.ndim > 1 else each for name, each in weights.items()}
        save_file(coarse, network := Path("test_resnet.safetensors").absolute())
        teacher = actune.Classifier(backbones=[network]).fit(list(images), CLASSES * 4 + [None] * 108)
        teacher.distil(list(images), student=network, size=32, epochs=1, lr=1e-20).save("student")
        write_outputs(Path("student"), [Path("photos")], Path("predictions.csv"), classify=True, details=True)
        for unneeded in (network, "student/model.onnx", "student/code.zip"):
            Path(unneeded).unlink()
        (memory := Memory(Path("label-images.json"))).keys_of(CLASSES)
        memory.note(Point(12, 90, 60, 99, 3))
        shutil.make_archive(str(archive), "xztar")
