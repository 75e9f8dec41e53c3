import json
import pickle

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score
from torch.nn import functional as F

import actune
from actune.classifier.explain import explain
from actune.classifier.near_duplicates import find_near_duplicates
from actune.classifier.ridge import RIDGE, left_out
from actune.errors import ActuneError
from actune.models.backbones.patches import blocks_at, patches_after
from actune.models.looks.layout import outlines
from actune.models.looks.tiles import cut_tiles, windows_of

from backbones import opened, save_timm_file, save_transformer
from samples import ellipse, picture, plate, wedge

pytestmark = pytest.mark.xdist_group("looks")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_transformer(tmp_path_factory.mktemp("tiny"))


def fitted(tiny, images, labels, **settings):
    return actune.Classifier(backbones=[tiny], features={"precision": "float32"} | settings).fit(images, labels)


def looks_of(classifier):
    return [look.name for look in classifier._model.looks]


def plates(seeds, flawed):
    return [plate(seed, flawed)[0] for seed in seeds]


def hits(classifier):
    """Gives the share of new flaws that lie within a patch or so of their map's hottest point."""
    images, places = zip(*(plate(seed, True) for seed in range(900, 920)), strict=True)
    maps = classifier.explain(images)
    assert [each.shape for each in maps] == [image.size[::-1] for image in images]
    hottest = [np.unravel_index(each.argmax(), each.shape) for each in maps]
    return (np.abs(np.subtract(hottest, places)).max(1) <= 7).mean()


def assert_onnx_agrees(classifier, folder):
    classifier.save(folder)
    assert json.loads((folder / "model.json").read_text())["preprocessing"]["own_size"]
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for size in [(31, 31), (90, 17), (9, 140)]:
        images = [picture(1, size), Image.new("RGB", size, "grey")]
        logits, novelty = session.run(None, {"images": np.stack(images).transpose(0, 3, 1, 2) / np.float32(255)})
        np.testing.assert_allclose(torch.tensor(logits).softmax(1), classifier.predict_proba(images), atol=2e-3)
        np.testing.assert_allclose(novelty, classifier.novelty(images), rtol=2e-3)


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([4, 16]))
def test_tiles_cover_a_picture_and_keep_its_proportions(height, width, count):
    top, left, tall, wide = windows_of(torch.tensor([height, width]), count).T.numpy()
    covered = np.zeros((height, width), bool)
    for row, column in zip(top, left, strict=True):
        covered[row : row + tall[0], column : column + wide[0]] = True
    assert covered.all() and (top + tall).max() == height and (left + wide).max() == width
    assert tall[0] == wide[0] or max(height, width) > count * min(height, width)


def test_a_tile_is_the_crop_that_pillow_makes():
    image = picture(0, (90, 40))
    tiles = cut_tiles(torch.tensor(np.asarray(image)).permute(2, 0, 1)[None].float(), 4, 16)
    for tile, (top, left, tall, wide) in zip(tiles, windows_of(torch.tensor([40, 90]), 4).tolist(), strict=True):
        crop = image.crop((left, top, left + wide, top + tall)).resize((16, 16), Image.Resampling.BILINEAR)
        np.testing.assert_allclose(tile.permute(1, 2, 0), crop, atol=1.01)


def test_outlines_keep_an_edges_sign_and_ignore_the_light():
    edge = torch.zeros(1, 3, 48, 48).index_fill(3, torch.arange(24, 48), 0.8)
    assert outlines(edge).sum((0, 2, 3)).argmax() == 0 and outlines(edge.flip(3)).sum((0, 2, 3)).argmax() == 6
    torch.testing.assert_close(outlines(edge / 2 + 0.3), outlines(edge), atol=0.02, rtol=0)


def test_patches_lie_where_their_pixels_do(tiny, tmp_path):
    for backbone in (
        opened(tiny),
        opened(save_timm_file(tmp_path), size=128),
        opened(save_timm_file(tmp_path, "test_vit")),
    ):
        plain = torch.full((1, 3, backbone.size, backbone.size), 0.5)
        marked = plain.clone()
        marked[..., : backbone.size // 4, -backbone.size // 4 :] = 1
        with torch.no_grad():
            [before], [after] = (patches_after(backbone, blocks_at(backbone, [0.3]), each) for each in (plain, marked))
        assert F.adaptive_avg_pool2d((after - before).norm(dim=1), 2).argmax() == 1


@pytest.mark.parametrize("groups", [range(12), [0, 0, 1, 2, 2, 2, 3, 3, 4, 5, 5, 1], [0] * 7 + [1] * 5])
def test_leaving_a_group_out_gives_what_a_fit_without_it_does(groups):
    views, targets, weights, groups = torch.randn(2, 12, 6), torch.randn(12, 3), torch.rand(12) + 0.5, np.array(groups)
    found = left_out(views, targets, weights, groups)
    for group in set(groups):
        others = torch.from_numpy(groups != group)
        inputs, scales = views[:, others].flatten(0, 1), (weights[others] / 2).repeat(2)[:, None]
        gram = inputs.T @ (scales * inputs) + RIDGE * torch.eye(6)
        expected = views[0, ~others] @ torch.linalg.solve(gram, inputs.T @ (scales * targets[others].repeat(2, 1)))
        torch.testing.assert_close(found[~others], expected, atol=1e-4, rtol=1e-3)


def test_the_frames_of_a_video_are_kin_though_its_ends_differ():
    steps = torch.randn(30, 12, 200) * torch.tensor([1.5, *[0.6] * 5, 1.2, *[0.6] * 5])[:, None]
    frames = F.normalize(steps.cumsum(1), dim=2)
    found = find_near_duplicates(frames.flatten(0, 1)).reshape(30, 12)
    assert (found[:, 0] == found[:, -1]).mean() >= 0.9 and len(set(found[:, 0])) == 30
    assert len(set(find_near_duplicates(F.normalize(torch.randn(360, 30))))) > 350


def test_proportions_tell_a_circle_from_an_ellipse(tiny):
    images = [ellipse(seed, 1 + 2 * (seed % 2)) for seed in range(80)]
    classifier = fitted(tiny, images[:50], [seed % 2 if seed < 12 else None for seed in range(50)], looks=["shape"])
    assert classifier.score(images[50:], np.arange(30) % 2) == 1


def test_the_layout_tells_left_from_right_better_than_the_average(tiny, tmp_path):
    images, truth = [wedge(seed, seed % 2) for seed in range(160)], np.arange(160) % 2
    labels = np.where(np.arange(100) < 20, truth[:100], -1)
    without = fitted(tiny, images[:100], labels, looks=[]).score(images[100:], truth[100:])
    classifier = fitted(tiny, images[:100], labels)
    assert "layout" in looks_of(classifier) and classifier.score(images[100:], truth[100:]) > max(0.95, without)
    [nearest] = classifier.neighbours([images[3]], count=4)
    assert (
        nearest[0][:2] == (3, "1")
        and 1.001 > nearest[0].similarity > 0.99 > nearest[1].similarity > nearest[3].similarity
    )


def test_twins_do_not_hide_the_doubt_from_the_trial(tiny):
    scenes = [np.asarray(wedge(seed, seed % 2)) for seed in range(16)]
    frames = [np.minimum(scene, 250) + np.uint8(step) for scene in scenes for step in range(4)]
    assert "layout" in looks_of(fitted(tiny, frames, np.arange(64) // 4 % 2))


def test_no_look_is_kept_where_the_average_is_enough(tiny):
    images = [picture(seed, (20 + seed % 7, 24), seed % 3) for seed in range(45)]
    classifier = fitted(tiny, images, [seed % 3 if seed < 24 else None for seed in range(45)])
    assert not looks_of(classifier)
    patchwork = np.array(picture(0, (32, 32), 2))
    patchwork[:16, 16:] = np.asarray(picture(1, (16, 16), 0))
    red, blue = (explain(classifier._model, patchwork, np.array([number])).heat for number in (0, 2))
    assert red[:16, 16:].mean() > red[16:].mean() and blue[:16, 16:].mean() < blue[16:].mean()


def test_small_flaws_are_found_and_shown(tiny, tmp_path):
    images = [plate(seed, seed % 2)[0] for seed in range(80)]
    classifier = fitted(tiny, images, [["good", "flawed"][seed % 2] if seed < 16 else None for seed in range(80)])
    new = plates(range(100, 120), False) + plates(range(120, 140), True)
    assert "detail" in looks_of(classifier) and classifier.score(new, ["good"] * 20 + ["flawed"] * 20) >= 0.95
    assert hits(classifier) >= 0.9
    assert_onnx_agrees(classifier, tmp_path)
    assert actune.Classifier.load(tmp_path).neighbours(new[:2]) == classifier.neighbours(new[:2])


def test_good_images_alone_give_a_detector(tiny, tmp_path):
    detector = actune.Classifier(backbones=[tiny], head={"false_alarms": 0.1}).fit(plates(range(199), False))
    good, flawed = plates(range(200, 500), False), plates(range(500, 540), True)
    assert detector.classes_.tolist() == ["usual", "unusual"] and set(detector.predict(flawed)) == {"unusual"}
    assert (detector.predict(good) == "unusual").tolist() == ((novelty := detector.novelty(good)) > 1).tolist()
    assert abs((novelty > 1).mean() - 0.1) < 0.06
    assert roc_auc_score([0] * 300 + [1] * 40, [*novelty, *detector.novelty(flawed)]) > 0.98
    assert hits(pickle.loads(pickle.dumps(detector))) >= 0.9
    assert_onnx_agrees(detector, tmp_path)
    assert json.loads((tmp_path / "model.json").read_text())["detector"] == {"false_alarms": 0.1, "images": 199}


def test_a_detector_learns_from_the_labelled_images_only_and_states_the_rate_that_they_allow(tiny):
    detector = fitted(tiny, plates(range(9), False) + plates(range(9, 30), True), [7] * 9 + [None] * 21)
    assert detector.predict(plates([50, 51], True)).tolist() == ["unusual"] * 2 and detector.classes_[0] == 7
    assert detector.score(plates([50, 51], True), [1, 2]) == 1
    assert json.loads(detector._files["model.json"])["detector"] == {"false_alarms": 0.1, "images": 9}
    with pytest.raises(ActuneError, match="needs 2 images"):
        fitted(tiny, plates(range(9), False), ["good"] + [None] * 8)
