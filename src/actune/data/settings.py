"""Settings of datasets and views. Free of torch, like every settings module, so that planning is quick."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from actune.data.class_names import is_never_a_class
from actune.data.views.registry import with_defaults
from actune.schema import Added, Count, Natural, NonNegative, Positive, Probability, Settings


def _ascending(bounds: list[float]) -> list[float]:
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise ValueError(f"should be [lowest, highest], not {bounds}.")
    return bounds


def _not_empty(bounds: list[float]) -> list[float]:
    if bounds[0] == bounds[1]:
        raise ValueError(f"should be two different values, not {bounds}.")
    return bounds


def _regular_expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
    return pattern


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int) else [] if value is None else value


def _as_mapping(value: object) -> object:
    if isinstance(value, list) and all(isinstance(name, str | int) for name in value):
        return dict.fromkeys(value)
    return {} if value is None else value


def _all_classes(named: dict[str, str | None]) -> dict[str, str | None]:
    if strangers := list(filter(is_never_a_class, named)):
        raise ValueError(f"{strangers[0]!r} stands for no label, so it cannot be a class.")
    return named


Column = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
# By default it is recognised; false says that the table has none.
OptionalColumn = Annotated[Column | Literal[False] | None, Added(meant=None)]
# Names, or names with descriptions.
NamedClasses = Annotated[dict[Column, str | None], BeforeValidator(_as_mapping), AfterValidator(_all_classes)]
Range = Annotated[list[Positive], AfterValidator(_ascending)]
Interval = Annotated[list[float], AfterValidator(_ascending), AfterValidator(_not_empty)]
AreaRange = Annotated[list[Annotated[float, Field(gt=0, le=1)]], AfterValidator(_ascending)]
Side = Annotated[int, Field(ge=8, le=1024)]
Share = Annotated[float, Field(ge=0, lt=1)]
Bands = Annotated[list[Count], BeforeValidator(_as_list), Field(min_length=1, max_length=3)]


class DecodingSettings(Settings):
    """What a model says about reading files."""

    window: Interval | None = None
    bands: Bands | None = None
    decoder: Annotated[int, Field(ge=1, le=2)] = 2


class DownloadSettings(Settings):
    mirror: str | None = None
    checksums: dict[str, str] = Field(default_factory=dict)
    timeout: Positive = 30
    retries: Natural = 3


class DataSettings(Settings):
    train_size: Count | None = None
    val_size: Natural | Share = 0
    test_size: Count | None = None
    image_size: Side | None = None
    split_seed: Natural = 0
    keep_shape: Annotated[bool, Added(meant=False)] = False  # views are cropped from the files, and not from squares


class ViewSettings(Settings):
    """The defaults are ACT's recipe, without blur."""

    size: Side | None = None
    crop_area: AreaRange = Field(default=[0.08, 1.0])
    crop_ratio: Range = Field(default=[3 / 4, 4 / 3])
    flip: Probability = 0.5
    jitter: Probability = 0.8
    brightness: NonNegative = 0.4
    contrast: NonNegative = 0.4
    saturation: NonNegative = 0.4
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    greyscale: Probability = 0.2
    blur: Probability = 0.0
    blur_sigma: Range = Field(default=[0.1, 2.0])
    solarise: Annotated[Probability, Added(meant=0.0)] = 0.0  # which turns the lighter half of each channel over
    colour_first: Annotated[bool, Added(meant=False)] = False  # jitter and greyscale come before the crop
    interpolation: Annotated[Literal["bilinear", "bicubic"], Added(meant="bilinear")] = "bilinear"
    # Plug-ins' augmentations, each with its settings. They come last.
    extra: Annotated[dict[str, dict[str, Any] | None], AfterValidator(with_defaults), Added(meant={})] = Field(
        default_factory=dict
    )


class FeatureViews(ViewSettings):
    """Milder than ACT's, since a frozen backbone cannot learn to see through them."""

    size: None = None  # always the backbone's `view_size`
    crop_area: AreaRange = Field(default=[0.35, 1.0])
    brightness: NonNegative = 0.3
    contrast: NonNegative = 0.3
    saturation: NonNegative = 0.2
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.02
    greyscale: Probability = 0.0
    quarter_turns: bool = True


class CacheSettings(Settings):
    rounds: Natural = 1
    views: Annotated[int, Field(ge=2)] = 2


class FolderSettings(Settings):
    """A user's own images."""

    images: str
    labels: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    folders_are_classes: bool | None = None  # by default, when there is no label table
    # Classes that need no label. A description takes the place of the name, for an image-text backbone.
    classes: Annotated[NamedClasses, Added(meant={})] = Field(default_factory=dict)
    # Whether an image may have any number of classes. By default, if some label has several.
    several_labels: Annotated[bool | None, Added(meant=None)] = None
    # What stands between the classes in a cell. By default ; and |, where the parts also occur alone. False is nothing.
    label_separator: Annotated[Annotated[str, Field(min_length=1)] | Literal[False] | None, Added(meant=None)] = None
    test_share: Share = 0.2
    skip_unreadable: bool = False
    # The values that become black and white, in images of more than 8 bits. By default they are chosen.
    intensity_window: Annotated[Interval | None, Added(meant=None)] = None
    # The bands or pages that become red, green and blue, counted from 1. Files with more than three need it.
    bands: Annotated[Bands | None, Added(meant=None)] = None
    # Which level of folders names the classes, counted from 1 below any folders for the splits.
    class_level: Annotated[Count | None, Added(meant=None)] = None
    # The labels that mean "no label", in place of -1, NA and the other words that may also be classes.
    no_label: Annotated[Annotated[list[Column], BeforeValidator(_as_list)] | None, Added(meant=None)] = None
    # Whether labels that differ only in case or punctuation are one class. By default they stop the run.
    similar_labels: Annotated[Literal["merge", "keep"] | None, Added(meant=None)] = None
    # Images of one patient, site or video stay on one side of every split and fold. A column of the label tables
    # names each image's group; or a regular expression finds it in the image's path.
    group_column: OptionalColumn = None
    group_pattern: Annotated[Annotated[str, AfterValidator(_regular_expression)] | None, Added(meant=None)] = None
    # How to read the label tables, where that cannot be told.
    path_column: Column | None = None
    folder_column: OptionalColumn = None  # each image's folder, where the names lack it
    split_column: OptionalColumn = None  # train, val or test
    label_column: Column | None = None
    sheet: str | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    encoding: str | None = None
