"""What the rest of actune may ask of a backbone."""

from torch import Tensor, nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """From normalised images (N, 3, H, W) to features (N, width). It is made from encoder settings and an input size.

    A subclass also derives from the library's own network, so that its tensors keep the names that others load.
    """

    width: int
    pixel_mean = IMAGENET_MEAN
    pixel_std = IMAGENET_STD
    classifier_name = "fc"  # of the last layer, in the library that defines the network
    stored_without = ""  # the start of its tensors' names, if it only wraps a network

    def segments(self) -> list[list[nn.Module]]:
        """Its blocks: runs of layers that, in turn, do what `forward` does."""
        return [[self]]

    def taps(self, images: Tensor) -> list[Tensor]:
        """Features (N, any width) from several depths. The last are those of `forward`."""
        return [self(images)]

    def adapt_weights(self, found: dict[str, Tensor]) -> dict[str, Tensor]:
        """Published weights, under this network's names and in its shapes."""
        return found


def pooled_after(segments: list[list[nn.Module]], tapped: list[nn.Module], values: Tensor) -> list[Tensor]:
    """For a convolutional network: the mean over the picture of each `tapped` layer's output."""
    found = []
    for layers in segments:
        for layer in layers:
            values = layer(values)
            if layer in tapped:
                found.append(values.mean((2, 3)))
    return found
