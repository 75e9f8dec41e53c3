"""Any backbone: read as its own library reads it, blind to no pixel, and stored whole."""

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file
from torchvision.transforms.functional import normalize

from actune.errors import ActuneError
from actune.models.backbones.fetching import fetch_backbone
from actune.models.backbones.opening import open_backbone
from actune.models.model import new_encoder
from actune.models.settings import BackboneSettings, EncoderSettings
from actune.models.store import save_network
from actune.serving.onnx_export import export_onnx

from backbones import main_features, opened, save_timm_file, save_timm_folder, save_transformer, saved_model, stored
from samples import picture, tiny_network


def save_own(folder):
    folder.mkdir()
    save_network(tiny_network(), folder)
    return folder


LOCAL = [save_transformer, save_timm_file, save_timm_folder, save_own]
SIGLIP = "google/siglip-base-patch16-224"
PUBLIC = ["facebook/dinov2-small", "facebook/dinov2-base", "google/vit-base-patch16-224", "microsoft/resnet-50", SIGLIP]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*PUBLIC, "timm/resnet18.a1_in1k", "resnet18.a1_in1k"])
@torch.no_grad()
def test_a_public_backbone_gives_its_librarys_features_and_is_stored_whole(name, tmp_path):
    try:
        folder = fetch_backbone(name).file
    except ActuneError:
        pytest.skip("Hugging Face is out of reach")
    backbone, image = open_backbone(BackboneSettings(name=name), folder), picture(0, (224, 224))
    pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 255
    if name in PUBLIC:
        ready = transformers.AutoImageProcessor.from_pretrained(folder)(
            image, do_resize=False, do_center_crop=False, return_tensors="pt"
        )
        theirs = transformers.AutoModel.from_pretrained(folder)
        output = getattr(theirs, "vision_model", theirs)(**ready)
        last = output.last_hidden_state
        expected = last.mean((2, 3)) if last.ndim == 4 else last[:, 0]
        expected = torch.nn.functional.normalize(output.pooler_output) if name == SIGLIP else expected
    else:
        theirs = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
        expected = theirs(normalize(pixels, theirs.pretrained_cfg["mean"], theirs.pretrained_cfg["std"]))
    torch.testing.assert_close(main_features(backbone, pixels), expected, atol=1e-3, rtol=1e-3)
    assert backbone.size == 224 and backbone.view_size < 224 and len(backbone.parts) >= 3
    _, stored = saved_model([backbone], tmp_path / "model", side=224)
    torch.testing.assert_close(stored.encode(pixels), backbone.encode(pixels))


@pytest.mark.parametrize("save", LOCAL)
def test_no_pixel_is_ignored_at_an_awkward_size(save, tmp_path):
    backbone = opened(save(tmp_path / "backbone"), size=23)
    images = torch.rand(4, 3, 50, 50, requires_grad=True)
    backbone.encode(backbone.resize(images)).square().sum().backward()
    assert images.grad.abs().sum((0, 1)).all()


@torch.no_grad()
def test_combined_backbones_keep_their_sizes_and_outputs_in_the_model_and_in_onnx(tmp_path):
    backbones = [
        opened(save(tmp_path / save.__name__), size=size) for save, size in zip(LOCAL, (16, 64, 32, 28), strict=True)
    ]
    head, model = saved_model(backbones, tmp_path / "model")
    images = torch.rand(3, 3, 40, 40)
    expected = head(torch.cat([backbone.encode(backbone.resize(images)) for backbone in backbones], 1))
    torch.testing.assert_close(model(images), expected)
    assert [backbone.size for backbone in (model.backbone, *model.others)] == [16, 64, 32, 28]
    assert export_onnx(tmp_path / "model", images, tmp_path / "model.onnx").error < 1e-4


@torch.no_grad()
def test_an_encoder_of_ours_keeps_its_own_normalisation_as_a_backbone(tmp_path):
    settings = EncoderSettings(architecture="small", width=2, mean=[0.1, 0.2, 0.3], std=[0.9, 0.8, 0.7])
    encoder, images = new_encoder(settings, 16).eval(), torch.rand(2, 3, 16, 16)
    save_network(encoder, tmp_path)
    backbone = stored(opened(tmp_path)).build()
    torch.testing.assert_close(backbone.encode(images)[:, -encoder.width :], encoder(images))


@torch.no_grad()
def test_a_kept_onnx_graph_is_not_used_for_other_weights(tmp_path):
    backbone = opened(save_timm_file(tmp_path), size=32)
    images, kept = torch.rand(2, 3, 40, 40), tmp_path / "kept.npz"

    def export_with_a_new_head(name, classes=3):
        model = saved_model([backbone], tmp_path / name, classes)[1]
        export_onnx(tmp_path / name, images, file := tmp_path / "model.onnx", file, kept)
        [logits] = onnxruntime.InferenceSession(file).run(None, {"images": images.numpy()})
        torch.testing.assert_close(torch.from_numpy(logits), model(images), atol=1e-4, rtol=0)
        return kept.stat().st_mtime_ns

    traced_at = export_with_a_new_head("first")
    assert export_with_a_new_head("second") == export_with_a_new_head("grown", classes=4) == traced_at
    next(backbone.parameters()).neg_()
    assert export_with_a_new_head("third") != traced_at
    kept.write_bytes(kept.read_bytes()[:-100])
    export_with_a_new_head("after damage")


def test_a_backbone_that_cannot_be_used_is_refused_with_the_cause(tmp_path):
    file = save_timm_file(tmp_path / "timm")
    with pytest.raises(ActuneError, match="needs its timm `architecture`"):
        opened(mine := file.rename(file.with_name("mine.safetensors")))
    with pytest.raises(ActuneError, match=r"mine\.safetensors cannot be used"):
        opened(mine, architecture="resnet18")
    assert opened(mine, architecture="test_resnet").parts

    folder = save_transformer(tmp_path / "transformer")
    weights = load_file(folder / "model.safetensors")
    del weights["layernorm.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(ActuneError, match=r"missing, such as layernorm\.weight"):
        opened(folder)
    with pytest.raises(ActuneError, match="resnet18"):
        fetch_backbone("resnett18")
