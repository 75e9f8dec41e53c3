"""Settings of a classifier on pretrained backbones. Free of torch."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from actune.data.settings import FeatureViews, Side
from actune.models.settings import BackboneSettings
from actune.papers.training.settings import AtLeastTwo, FitSettings, Optimizer, Schedule
from actune.schema import Added, Count, Natural, NonNegative, Positive, Settings

SHARD_IMAGES = 2000
MANY_LABELS = 300  # from so many on, some are kept from a student, so that it can be compared with its teacher
FROZEN = "frozen"  # stands for the objective of an encoder that enters a contest as a backbone


def _named(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


def _has_a_leader(backbones: list[BackboneSettings]) -> list[BackboneSettings]:
    if not backbones or backbones[0].supporting or backbones[0].for_names:
        raise ValueError("should start with a backbone that is not `supporting`, nor only `for_names`.")
    if sum(backbone.for_names for backbone in backbones) > 1:
        raise ValueError("should have only one backbone `for_names`.")
    return backbones


DEFAULT_BACKBONES = [
    BackboneSettings(name="facebook/dinov2-small"),
    BackboneSettings(name="timm/resnet18.a1_in1k", size=96, view_size=96, supporting=True),
    BackboneSettings(name="google/siglip-base-patch16-224", for_names=True),
]


class FeatureSettings(Settings):
    augmentation: FeatureViews = FeatureViews()
    view_images: AtLeastTwo = 2000  # the size of the sample that ACT learns from. Labelled images get views too
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    seed: Annotated[Natural, Field(lt=2**63)] = 0
    # The ways to look at a picture, beside the average, that the labels may choose from.
    looks: Annotated[list[Literal["shape", "layout", "detail"]], Added(meant=[])] = Field(
        default=["shape", "layout", "detail"]
    )


class HeadSettings(Settings):
    neighbours: Natural = 7  # of each image, which ACT takes for further views of it
    beta: NonNegative = 1.0  # the weight of UBGEAN's consistency term
    # How common each class is where the model will be used: all alike, as among the labels, or by name.
    class_shares: Literal["even", "labels"] | dict[str, Positive] = "even"
    # The share of images like those that it has learnt from, which the model calls novel or unusual all the same.
    false_alarms: Annotated[float, Field(gt=0, le=0.5), Added(meant=0.05)] = 0.05


class OnBackbones(Settings):
    backbones: Annotated[list[Annotated[BackboneSettings, BeforeValidator(_named)]], AfterValidator(_has_a_leader)] = (
        Field(default=DEFAULT_BACKBONES)
    )
    features: FeatureSettings = FeatureSettings()
    head: HeadSettings = HeadSettings()


class StudentSettings(FitSettings):
    """A small network that learns from the classifier."""

    name: Annotated[str, Field(min_length=1)] = "timm/mobilenetv4_conv_small.e2400_r224_in1k"  # as that of a backbone
    architecture: str | None = None  # timm's name for it, if `name` is a file of weights
    size: Side = 160
    epochs: Count = 8
    batch_size: AtLeastTwo = 16
    optimizer: Optimizer = "adamw"
    lr: Positive = 4e-5  # more makes a network forget its pretraining, while it has few images to learn from
    clip_gradient: Positive | None = 1.0
    weight_decay: NonNegative = 1e-2
    schedule: Schedule = "cosine"
    warmup_steps: Natural = 50
    beta: NonNegative = 1.0  # the weight of the consistency term. With 0, an image has one view and not two
    seed: Annotated[Natural, Field(lt=2**63)] = 0

    @property
    def network(self) -> BackboneSettings:
        return BackboneSettings(name=self.name, architecture=self.architecture, size=self.size, view_size=self.size)


class AdaptSettings(OnBackbones):
    source: str | None = None  # the dataset whose features ACT learns from, for transfer
    # Further rows of the tables: labels per class, and how many draws of them.
    shots: list[Count] = Field(default_factory=list)
    draws: Count = 5
    student: Annotated[StudentSettings | None, BeforeValidator(_named)] = None
    tune: Any = None  # release 2's deeper tuning, which its params.yaml names even when it is off. It has no effect
