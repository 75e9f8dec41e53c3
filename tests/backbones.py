"""Tiny backbones with random weights, saved as their libraries save them, and their features."""

import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import save_file

import actune
from actune.classifier.encode import begin_store, encode
from actune.classifier.settings import FeatureSettings
from actune.data.catalogue import Catalogue
from actune.data.decoding import Decoding
from actune.data.features import Features
from actune.data.imageset import UNLABELLED
from actune.models.backbones.opening import open_backbone
from actune.models.backbones.stored import StoredBackbone
from actune.models.head import Branches, Head
from actune.models.settings import BackboneSettings
from actune.models.store import save_fitted

from samples import picture

COLOURS = ["red", "green", "blue"]
SCRATCH = tempfile.TemporaryDirectory()
CPU = torch.device("cpu")
EXACT = FeatureSettings(precision="float32")


def save_transformer(folder, dropout=0.0):
    import transformers

    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 16, "patch_size": 4}
    config = transformers.Dinov2Config(**shape, hidden_dropout_prob=dropout, initializer_range=0.2)
    transformers.Dinov2Model(config).save_pretrained(folder)
    steps = {"crop_size": {"height": 16, "width": 16}, "image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}
    transformers.BitImageProcessor(**steps).save_pretrained(folder)
    return folder


@cache
def colour_clip():
    """Gives the folder of a tiny CLIP that has learnt what `red`, `green` and `blue` look like."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    torch.manual_seed(0)
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(["?", "_", *COLOURS, "end"])}, unk_token="?"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing(single="$A end", special_tokens=[("end", 5)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, unk_token="?", pad_token="_")
    shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    of_text = {"vocab_size": 6, "max_position_embeddings": 12, "eos_token_id": 5, "bos_token_id": 0, "pad_token_id": 1}
    towers = {"text_config": shape | of_text, "vision_config": shape | {"image_size": 16, "patch_size": 4}}
    model = transformers.CLIPModel(transformers.CLIPConfig(**towers, projection_dim=12))
    processor = transformers.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size={"height": 16, "width": 16})
    pixels = processor([picture(500 + number, (16, 16), number % 3) for number in range(30)], return_tensors="pt")
    texts = tokenizer([f"a photo of {colour}." for colour in COLOURS], return_tensors="pt")
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    with torch.enable_grad():
        for _ in range(40):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                model(**texts, **pixels).logits_per_image, torch.arange(30) % 3
            ).backward()
            optimizer.step()
    for part in (model, processor, tokenizer):
        part.save_pretrained(folder := Path(SCRATCH.name, "colour-clip"))
    return folder


def save_with_processor(folder, model, processor):
    """Weights that start as 0 or 1 are changed too, so that a skipped layer shows."""
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_timm_file(folder, architecture="test_resnet"):
    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    save_file(timm.create_model(architecture).state_dict(), file := folder / f"{architecture}.safetensors")
    return file


def save_timm_folder(folder, architecture="test_vit"):
    save_timm_file(folder, architecture).rename(folder / "model.safetensors")
    published = timm.get_pretrained_cfg(architecture).to_dict()
    (folder / "config.json").write_text(json.dumps({"architecture": architecture, "pretrained_cfg": published}))
    return folder


def opened(place, **settings):
    return open_backbone(BackboneSettings(name=str(place), **settings), place)


def main_features(backbone, images):
    parts = backbone.encode(images).split([part.width for part in backbone.parts], 1)
    [main] = [values for values, part in zip(parts, backbone.parts, strict=True) if part.main]
    return main


def stored(backbone):
    return StoredBackbone.save("tiny", backbone, Path(tempfile.mkdtemp(dir=SCRATCH.name)))


def saved_model(backbones, folder, classes=3, side=40):
    width = sum(part.width for backbone in backbones for part in backbone.parts)
    head = Head(Branches(torch.randn(2, 4, width), torch.randn(2, 4), torch.tensor([0.6, 0.8])), list("abcd"[:classes]))
    folder.mkdir()
    save_fitted(list(map(stored, backbones)), head, {}, side, folder, Decoding())
    return head, actune.load(folder)


def new_store(backbone):
    return begin_store("tiny", backbone, EXACT, CPU, Path(tempfile.mkdtemp(dir=SCRATCH.name)))


def unlabelled(images):
    return Catalogue.of(np.asarray(images), np.full(len(images), UNLABELLED), [])


def features_of(catalogue, backbone):
    encode(catalogue, stores := [new_store(backbone)], EXACT, CPU)
    return Features(stores, catalogue)
