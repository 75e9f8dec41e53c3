"""Lists the pretraining methods, and makes their losses."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from actune.errors import ActuneError, unknown
from actune.papers.losses import settings as schemas
from actune.registry import Entry, Registry
from actune.schema import validate

if TYPE_CHECKING:
    from actune.papers.losses.base import Loss

Readout = Literal["whiten", "standardise", "unit", "raw"]


@dataclass(frozen=True, kw_only=True)
class Method(Entry):
    """Describes a pretraining method. `code` is its loss, and a method without one does not train."""

    readout: Readout = "unit"  # what the loss does to embeddings before it compares them; templates do the same
    schema: type[schemas.LossSettings] = schemas.LossSettings
    recipe: dict[str, Any] = field(default_factory=dict)  # where its `pretrain` settings differ from ACT's
    needs_weights: bool = False

    @property
    def trains(self) -> bool:
        return self.code is not None

    @property
    def has_predictor(self) -> bool:
        return "predictor_dim" in self.recipe

    @property
    def has_teacher(self) -> bool:
        return "teacher_momentum" in self.recipe


PAIRS = {"views": 2, "batch_size": 512}
SIMSIAM_SGD = {"optimizer": "sgd", "lr": 0.06, "weight_decay": 5e-4, "schedule": "cosine", "warmup_steps": 0}
SIMSIAM_HEADS = {"hidden_dim": 2048, "dim": 2048, "final_norm": True, "predictor_dim": 512}
DINO_ADAMW = {"optimizer": "adamw", "lr": 5e-4, "weight_decay": 0.04, "decay_biases": False, "clip_gradient": 3.0}
DINO_SCHEDULE = {"schedule": "cosine", "warmup_steps": 0, "warmup_epochs": 10, "teacher_momentum": 0.996}
DINO_HEADS = {"head_layers": 3, "hidden_dim": 2048, "dim": 256, "prototypes": 65_536}
DINO_VIEWS = {
    "views": 2,
    "view_changes": [
        {"crop_area": [0.4, 1.0], "saturation": 0.2, "blur": 1.0},
        {"crop_area": [0.4, 1.0], "saturation": 0.2, "blur": 0.1, "solarise": 0.2},
    ],
    "extra_views": [{"count": 8, "size": 96 / 224, "crop_area": [0.05, 0.4], "saturation": 0.2, "blur": 0.5}],
}

METHODS: Registry[Method] = Registry("method")
UBGEAN = Method(code="actune.papers.losses.ubgean:UbgeanLoss", schema=schemas.UbgeanSettings)


def _register(name: str, loss: str, **fields: Any) -> None:
    METHODS.register(name, Method(code=f"actune.papers.losses.{loss}", **fields))


METHODS.register("random", Method(readout="whiten"))
METHODS.register("pretrained", Method(needs_weights=True))
_register("act", "act:Act", readout="whiten", schema=schemas.ActSettings)
_register("act_plain", "act:ActPlain", schema=schemas.ActPlainSettings)
_register("wmse", "wmse:WhiteningMse", readout="whiten", schema=schemas.WhiteningMseSettings, recipe=PAIRS)
_register("simclr", "simclr:NtXent", schema=schemas.SimClrSettings, recipe=PAIRS | {"final_norm": True})
_register("byol", "siamese:Byol", recipe={**PAIRS, "predictor_dim": 1024, "teacher_momentum": 0.99})
_register("simsiam", "siamese:SimSiam", recipe={**PAIRS, **SIMSIAM_SGD, **SIMSIAM_HEADS})
_register(
    "barlow_twins",
    "decorrelating:BarlowTwins",
    readout="standardise",
    schema=schemas.BarlowTwinsSettings,
    recipe={"views": 2, "dim": 1024},
)
_register(
    "vicreg",
    "decorrelating:VicReg",
    readout="raw",
    schema=schemas.VicRegSettings,
    recipe={"views": 2, "hidden_dim": 2048, "dim": 2048},
)
_register("haochen", "decorrelating:HaoChen", readout="raw", schema=schemas.HaoChenSettings, recipe={"views": 2})
_register(
    "dino", "dino:Dino", schema=schemas.DinoSettings, recipe={**DINO_ADAMW, **DINO_SCHEDULE, **DINO_HEADS, **DINO_VIEWS}
)


def make_loss(name: str, **settings: Any) -> "Loss":
    """Makes a module from embeddings (views, images, dim) to a scalar. That of "ubgean" takes logits and labels."""
    losses = {name: method for name, method in METHODS.items() if method.trains} | {"ubgean": UBGEAN}
    if name not in losses:
        raise ActuneError(unknown("loss", name, losses))
    method = losses[name]
    return method.load()(**validate(method.schema, settings).model_dump())
