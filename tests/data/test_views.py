import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as TF

import actune
from actune.data.settings import ViewSettings
from actune.data.views import pixels
from actune.data.views.cache import create_cache, open_cache
from actune.data.views.feeds import CachedViews, FreshViews
from actune.errors import ActuneError
from actune.papers.pairs import render_pairs

from samples import picture

CPU = torch.device("cpu")


def pictures(count, size=(32, 32)):
    return np.stack([picture(seed, size) for seed in range(count)])


def one(value):
    return torch.tensor([float(value)])


def test_make_views_is_a_function_of_seed_and_epoch():
    images = torch.from_numpy(pictures(1, (20, 12))).repeat(5, 1, 1, 1)
    views = actune.make_views(images, views=3, seed=1, epoch=2)
    assert views.shape == (3, 5, 3, 12, 20) and views.min() >= 0 and views.max() <= 1
    assert len(views.flatten(0, 1).unique(dim=0)) == 15  # every image and view has its own parameters
    assert torch.equal(views, actune.make_views(images, views=3, seed=1, epoch=2))
    assert not torch.equal(views, actune.make_views(images, views=3, seed=2, epoch=1))
    with pytest.raises(ActuneError, match="uint8"):
        actune.make_views(images.float(), views=2, seed=0, epoch=0)


def test_a_view_does_not_depend_on_its_batch():
    feed = FreshViews(pictures(200), ViewSettings(blur=0.5), 2, 0, CPU)
    torch.testing.assert_close(feed(np.array([170, 3]), 4), feed(np.arange(200), 4)[:, [170, 3]])


def test_cached_round_r_is_fresh_epoch_r(tmp_path):
    fresh, rows = FreshViews(pictures(20), ViewSettings(size=24), 2, 7, CPU), np.array([5, 0, 19])
    render_pairs(fresh.images, ViewSettings(size=24), 7, CPU, create_cache(tmp_path, 2, (20, 2, 24, 24, 3)))
    cached = CachedViews(open_cache(tmp_path), 2, CPU)
    for epoch, round_number in [(0, 0), (1, 1), (2, 0)]:
        assert (cached(rows, epoch) - fresh(rows, round_number)).abs().max() <= 0.501 / 255


def test_a_cache_beyond_the_disk_is_refused_with_its_size(tmp_path):
    with pytest.raises(ActuneError, match=r"needs 6,144,000.0 GB"):
        create_cache(tmp_path, 10**12, (1, 2, 32, 32, 3))


@pytest.mark.parametrize(("top", "left", "height", "width", "size"), [(3, 5, 11, 14, 32), (0, 2, 40, 36, 16)])
def test_crop_matches_torchvision(top, left, height, width, size):
    image = torch.rand(1, 3, 40, 40)
    rows = pixels.resampling_matrix(one(top), one(height), 40, size)
    columns = pixels.resampling_matrix(one(left), one(width), 40, size)
    expected = TF.resized_crop(image, top, left, height, width, [size, size], antialias=True)
    torch.testing.assert_close(pixels.apply_matrices(image, rows, columns), expected)


@pytest.mark.parametrize("factor", [0.6, 1.4])
def test_colour_and_blur_match_torchvision(factor):
    image = torch.rand(1, 3, 64, 64)
    blur = pixels.blur_matrix(one(factor), 64)
    for ours, theirs in [
        (pixels.blend(image, one(factor), one(0), one(0)), TF.adjust_brightness(image, factor)),
        (pixels.blend(image, one(factor), one(1), one(0)), TF.adjust_contrast(image, factor)),
        (pixels.blend(image, one(factor), one(0), one(1)), TF.adjust_saturation(image, factor)),
        (pixels.shift_hue(image, one(factor - 1)), TF.adjust_hue(image, factor - 1)),
        (pixels.grey(image), TF.rgb_to_grayscale(image)),
        (pixels.apply_matrices(image, blur, blur), TF.gaussian_blur(image, [7, 7], [factor, factor])),
    ]:
        torch.testing.assert_close(ours, theirs, atol=2e-4, rtol=0)


def test_the_recipe_has_torchvisions_distributions():
    images = torch.from_numpy(pictures(4)).repeat(500, 1, 1, 1)
    jitter = v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
    recipe = v2.Compose([v2.RandomResizedCrop(32), v2.RandomHorizontalFlip(), jitter, v2.RandomGrayscale(0.2)])
    theirs = torch.stack([recipe(image) for image in images.permute(0, 3, 1, 2) / 255])
    ours = actune.make_views(images, views=1, seed=0, epoch=0)[0]
    for name, statistic in {
        "brightness": lambda x: x.mean((1, 2, 3)),
        "contrast": lambda x: x.mean(1).std((1, 2)),
        "colourfulness": lambda x: x.std(1).mean((1, 2)).round(decimals=4),
        "detail": lambda x: x.diff(dim=3).abs().mean((1, 2, 3)),
        "left less right": lambda x: (x[..., :16] - x[..., 16:]).mean((1, 2, 3)),
    }.items():
        assert ks_2samp(statistic(ours), statistic(theirs)).pvalue > 0.001, name
