"""Defines the settings of pretraining and fine-tuning. The defaults are the papers'."""

from itertools import cycle, islice
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from actune.data.settings import AreaRange, Side, ViewSettings
from actune.errors import ActuneError
from actune.models.settings import EncoderSettings
from actune.papers.training.objectives.registry import OBJECTIVES
from actune.schema import Added, Count, Natural, NonNegative, Positive, Probability, Settings, validate

AtLeastTwo = Annotated[int, Field(ge=2)]
Optimizer = Literal["adam", "adamw", "sgd", "muon", "lars"]
Schedule = Literal["steps", "cosine", "constant"]
ObjectiveName = Annotated[str, AfterValidator(OBJECTIVES.known)]
# These change the weights by rounding at most, so changing them makes nothing stale, and a checkpoint resumes.
EXECUTION_ONLY = {"processes", "nodes", "activation_checkpointing", "compile", "knn_every", "snapshot_every"}


class FitSettings(Settings):
    epochs: Count = 1000
    batch_size: AtLeastTwo = 256
    optimizer: Optimizer = "adam"
    lr: Positive = 3e-3
    weight_decay: NonNegative = 1e-6
    schedule: Schedule = "steps"
    warmup_steps: Natural = 500
    warmup_epochs: Natural = 0
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    accumulate: Annotated[Count, Added(meant=1)] = 1  # the batches whose gradients make one update
    clip_gradient: Annotated[Positive | None, Added(meant=None)] = None  # the longest that it may be, as a whole
    layer_decay: Annotated[Probability, Added(meant=1.0)] = 1.0  # each block's rate, against that of the next
    decay_biases: Annotated[bool, Added(meant=True)] = True  # and normalisations, tokens and positions
    # How the steps are computed; see EXECUTION_ONLY.
    processes: Count = 1
    nodes: Count = 1
    activation_checkpointing: bool = False
    compile: Literal["none", "kernels", "graphs"] = "none"


class PretrainSettings(FitSettings):
    encoder: EncoderSettings = EncoderSettings()
    source: str | None = None  # the dataset to pretrain on, for transfer
    source_size: Annotated[AtLeastTwo | None, Added(meant=None)] = None  # of its images; evaluation keeps all labels
    continues: Annotated[str | None, Added(meant=None)] = None  # another of `methods`, for `epochs` more
    views: AtLeastTwo = 4
    # Keys of the section `views`: for each of those views in turn, and for groups of further ones with their `count`.
    view_changes: Annotated[list[dict[str, Any]], Added(meant=[])] = Field(default_factory=list)
    extra_views: Annotated[list[dict[str, Any]], Added(meant=[])] = Field(default_factory=list)
    batch_norm: Annotated[Literal["pooled", "per_view"], Added(meant="pooled")] = "pooled"
    view_source: Literal["fresh", "cached"] = "fresh"
    early_size: Side | None = None  # of the views in the first two thirds of the epochs
    whiten_first_layer: bool = False
    # The projection head, and for some methods the predictor, the teacher and the prototypes.
    head_layers: Annotated[Natural, Added(meant=2)] = 2  # linear ones; with none, the loss sees the encoder's features
    hidden_dim: Count = 1024
    dim: Count = 64
    final_norm: bool = False
    predictor_dim: Natural = 0
    teacher_momentum: Probability = 0
    prototypes: Annotated[Natural, Added(meant=0)] = 0  # the loss then sees an embedding's cosine with each
    loss: dict[str, Any] = Field(default_factory=dict)  # checked against the method's own settings
    # In epochs; 0 is never. By default k-NN accuracy is measured ten times.
    knn_every: Natural | None = None
    snapshot_every: Natural = 0

    def view_groups(self, recipe: ViewSettings, side: int) -> list[tuple[int, ViewSettings]]:
        """Gives the count and the recipe of each group of views. A `size` below 1 is a share of the encoder's."""
        groups = [(self.views, recipe)] if not self.view_changes else []
        for number, changes in islice(cycle(enumerate(self.view_changes)), self.views):
            if "size" in changes:
                raise ActuneError("view_changes cannot change a view's size. List such views under extra_views.")
            groups.append((1, _changed(recipe, changes, f"view_changes.{number}")))
        for number, entry in enumerate(self.extra_views):
            changes, key = dict(entry), f"extra_views.{number}"
            count = validate(_Group, {"count": changes.pop("count", 1)}, key).count
            if isinstance(share := changes.get("size"), float) and 0 < share < 1:
                changes["size"] = max(8, round(share * (recipe.size or side)))
            groups.append((count, _changed(recipe, changes, key)))
        return groups


class _Group(Settings):
    count: Count


def _changed(recipe: ViewSettings, changes: dict[str, Any], key: str) -> ViewSettings:
    if "extra" in changes:
        raise ActuneError(f"{key}.extra: a plug-in's augmentation applies to all views. Set it under views.extra.")
    return validate(ViewSettings, recipe.model_dump() | changes, key)


class FinetuneViews(ViewSettings):
    """Follows SimSiam's recipe."""

    size: None = None  # always the encoder's
    crop_area: AreaRange = Field(default=[0.2, 1.0])
    blur: Probability = 0.5


class FinetuneSettings(FitSettings):
    epochs: Count = 100
    batch_size: AtLeastTwo = 200
    optimizer: Optimizer = "adamw"
    weight_decay: NonNegative = 1e-4
    schedule: Schedule = "cosine"
    warmup_steps: Natural = 0
    warmup_epochs: Natural = 5
    objectives: list[ObjectiveName] = Field(default=["empirical", "ubgean"])
    labels_per_class: Count | None = None
    start_from_probe: bool = False
    freeze_batch_norm: bool = False
    beta: NonNegative = 0.3  # the weight of the consistency term
    views: Count = 1
    augmentation: FinetuneViews = FinetuneViews()
    # Draws of views, and test images, for measuring the terms of UBGEAN's bound.
    bound_draws: AtLeastTwo = 20
    bound_images: Natural = 1000
    # Of plug-ins.
    options: Annotated[dict[ObjectiveName, dict[str, Any]], Added(meant={})] = Field(default_factory=dict)

    def for_objective(self, name: str) -> "FinetuneSettings":
        """Leaves out what concerns the other objectives, so that adding one leaves this one current."""
        options = validate(OBJECTIVES[name].schema, self.options.get(name, {}), f"finetune.options.{name}").model_dump()
        return self.model_copy(update={"objectives": [name], "options": {name: options} if options else {}})
