import json

import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file, save_file

import actune
from actune.data.settings import DownloadSettings
from actune.errors import ActuneError
from actune.models.network import Network
from actune.models.settings import EncoderSettings
from actune.models.store import save_network
from actune.models.weights import load_weights, locate_weights
from actune.serving.onnx_export import export_onnx

from helpers import tiny_network


@pytest.mark.parametrize(("stem", "side"), [("small", 8), ("small_pooled", 4), ("imagenet", 2)])
def test_the_stem_is_a_setting(stem, side):
    network, shapes = Network(EncoderSettings(stem=stem), 64).eval(), []
    network.backbone.layer4.register_forward_hook(lambda module, inputs, output: shapes.append(output.shape[-1]))
    assert network(torch.rand(1, 3, 64, 64)).shape == (1, 512) and shapes == [side]


def test_a_saved_classifier_loads_whole_and_a_newer_format_is_refused(tmp_path):
    network, images = tiny_network(), torch.rand(4, 3, 28, 28)
    network.add_classifier(["a", "b"])
    network(images)
    save_network(network, tmp_path)
    loaded = actune.load(tmp_path)
    assert loaded.classes == ["a", "b"] and torch.equal(loaded(images), network.eval()(images))

    (tmp_path / "model.safetensors").write_bytes(b"broken")
    with pytest.raises(ActuneError, match="damaged"):
        actune.load(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(ActuneError, match="format version 2"):
        actune.load(tmp_path)


@pytest.fixture(scope="module")
def resnet18():
    return torchvision.models.resnet18().state_dict()


def test_simsiams_checkpoint_loads_without_its_heads(resnet18, server, tmp_path):
    state = {f"module.encoder.{name}": value for name, value in resnet18.items()}
    state["module.predictor.0.weight"] = torch.zeros(2)
    torch.save({"epoch": 100, "arch": "resnet18", "state_dict": state}, server.folder / "checkpoint_0099.pth.tar")
    network = Network(EncoderSettings(stem="imagenet"), 32)
    load_weights(network, locate_weights("simsiam", "resnet18", tmp_path, DownloadSettings(mirror=server.url)))
    assert all(torch.equal(value, resnet18[name]) for name, value in network.backbone.state_dict().items())


def test_torchvisions_weights_are_checked_against_their_name(resnet18, server, tmp_path):
    torch.save(resnet18, server.folder / "resnet18-f37072fd.pth")
    with pytest.raises(ActuneError, match="checksum"):
        locate_weights("torchvision/IMAGENET1K_V1", "resnet18", tmp_path, DownloadSettings(mirror=server.url))
    with pytest.raises(ActuneError, match="IMAGENET1K_V1"):
        locate_weights("torchvision/V1", "resnet18", tmp_path, DownloadSettings(mirror=server.url))


@pytest.mark.parametrize(
    ("settings", "misfit"), [({"stem": "small"}, "conv1.weight is"), ({"architecture": "resnet34"}, "is missing")]
)
def test_weights_that_do_not_fit_are_an_error(resnet18, tmp_path, settings, misfit):
    save_file(resnet18, tmp_path / "w.safetensors")
    with pytest.raises(ActuneError, match=misfit):
        load_weights(Network(EncoderSettings(**{"stem": "imagenet"} | settings), 32), tmp_path / "w.safetensors")


def as_meta_publishes(weights):
    published = {"embeddings.mask_token": torch.zeros(1, 384)}
    modules = {"patch_embed.proj": "embeddings.patch_embeddings.projection", "norm": "layernorm"}
    for number in range(12):
        ours, theirs = f"blocks.{number}", f"encoder.layer.{number}"
        modules |= {f"{ours}.{name}": f"{theirs}.{name}" for name in ("norm1", "norm2", "mlp.fc1", "mlp.fc2")}
        modules[f"{ours}.attn.proj"] = f"{theirs}.attention.output.dense"
        published |= {f"{theirs}.layer_scale{n}.lambda1": weights[f"{ours}.ls{n}.gamma"] for n in (1, 2)}
        for kind in ("weight", "bias"):
            for part, value in zip(("query", "key", "value"), weights[f"{ours}.attn.qkv.{kind}"].chunk(3), strict=True):
                published[f"{theirs}.attention.attention.{part}.{kind}"] = value.clone()
    published |= {
        f"{new}.{kind}": weights[f"{old}.{kind}"] for old, new in modules.items() for kind in ("weight", "bias")
    }
    return published | {
        "embeddings.cls_token": weights["cls_token"],
        "embeddings.position_embeddings": weights["pos_embed"],
    }


def test_dinov2_loads_from_metas_names_and_exports_to_timm_and_onnx(tmp_path):
    weights = timm.create_model("vit_small_patch14_dinov2", img_size=70, init_values=1.0).state_dict()
    save_file(as_meta_publishes(weights), tmp_path / "w.safetensors")
    network, images = Network(EncoderSettings(architecture="dinov2_small"), 32).eval(), torch.rand(3, 3, 32, 32)
    load_weights(network, tmp_path / "w.safetensors")
    loaded = network.backbone.state_dict()
    assert [name for name in weights if not torch.equal(loaded[name], weights[name])] == ["pos_embed"]

    network.add_classifier(["a", "b"])
    save_network(network, tmp_path)
    plain = timm.create_model("vit_small_patch14_dinov2", img_size=32, num_classes=2).eval()
    plain.load_state_dict(load_file(tmp_path / "model.safetensors"))
    torch.testing.assert_close(plain(network.normalise(images)), actune.load(tmp_path)(images))
    assert export_onnx(actune.load(tmp_path), images, tmp_path / "model.onnx") < 1e-4


@pytest.mark.parametrize("scale", [0.0, 1.0, 50.0])
def test_the_norm_constrained_network_keeps_its_bounds_at_any_weights(scale):
    settings = EncoderSettings(architecture="norm_constrained", width=1, lipschitz=3, output_norm=[0.5, 2.0])
    network = Network(settings, 1)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.abs_().mul_(scale)  # without cancellation the bound is nearly reached
    first, second = torch.rand(2, 5000, 3, 1, 1)
    slopes = (network(first) - network(second)).abs().amax(1) / (first - second).abs().amax((1, 2, 3))
    lengths = network(torch.cat([first, 1e4 * first])).norm(dim=1)
    assert slopes.max() <= 3.001 and (slopes.max() > 0.3) == (scale > 0)
    assert lengths.min() >= 0.4999 and lengths.max() <= 2.0001
