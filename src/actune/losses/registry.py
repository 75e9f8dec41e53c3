"""The pretraining methods."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from actune.errors import ActuneError, unknown
from actune.losses import settings as schemas
from actune.registry import Entry, Registry
from actune.schema import validate

if TYPE_CHECKING:
    from actune.losses.base import Loss


@dataclass(frozen=True, kw_only=True)
class Method(Entry):
    """`code` is its loss. A method without one does not train."""

    # What the loss does to embeddings before it compares them; templates do the same.
    readout: Literal["whiten", "standardise", "unit", "raw"] = "unit"
    schema: type[schemas.LossSettings] = schemas.LossSettings
    recipe: dict[str, Any] = field(default_factory=dict)  # where its `pretrain` settings differ from ACT's
    needs_weights: bool = False

    @property
    def trains(self) -> bool:
        return self.code is not None

    @property
    def has_predictor(self) -> bool:
        return "predictor_dim" in self.recipe


PAIRS = {"views": 2, "batch_size": 512}
SIMSIAM_SGD = {"optimizer": "sgd", "lr": 0.06, "weight_decay": 5e-4, "schedule": "cosine", "warmup_steps": 0}
SIMSIAM_HEADS = {"hidden_dim": 2048, "dim": 2048, "final_norm": True, "predictor_dim": 512}

METHODS: Registry[Method] = Registry("method")
METHODS.register("random", Method(readout="whiten"))
METHODS.register("pretrained", Method(needs_weights=True))
METHODS.register("act", Method(code="actune.losses.act:Act", readout="whiten", schema=schemas.ActSettings))
METHODS.register("act_plain", Method(code="actune.losses.act:ActPlain", schema=schemas.ActPlainSettings))
METHODS.register(
    "wmse",
    Method(code="actune.losses.wmse:WhiteningMse", readout="whiten", schema=schemas.WhiteningMseSettings, recipe=PAIRS),
)
METHODS.register(
    "simclr",
    Method(code="actune.losses.simclr:NtXent", schema=schemas.SimClrSettings, recipe=PAIRS | {"final_norm": True}),
)
METHODS.register(
    "byol",
    Method(code="actune.losses.siamese:Byol", recipe={**PAIRS, "predictor_dim": 1024, "teacher_momentum": 0.99}),
)
METHODS.register(
    "simsiam", Method(code="actune.losses.siamese:SimSiam", recipe={**PAIRS, **SIMSIAM_SGD, **SIMSIAM_HEADS})
)
METHODS.register(
    "barlow_twins",
    Method(
        code="actune.losses.barlow_twins:BarlowTwins",
        readout="standardise",
        schema=schemas.BarlowTwinsSettings,
        recipe={"views": 2, "dim": 1024},
    ),
)
METHODS.register(
    "vicreg",
    Method(
        code="actune.losses.vicreg:VicReg",
        readout="raw",
        schema=schemas.VicRegSettings,
        recipe={"views": 2, "hidden_dim": 2048, "dim": 2048},
    ),
)
METHODS.register(
    "haochen",
    Method(code="actune.losses.haochen:HaoChen", readout="raw", schema=schemas.HaoChenSettings, recipe={"views": 2}),
)


UBGEAN = Method(code="actune.losses.ubgean_module:UbgeanLoss", schema=schemas.UbgeanSettings)


def make_loss(name: str, **settings: Any) -> "Loss":
    """A module from embeddings (views, images, dim) to a scalar loss. That of "ubgean" takes logits and labels."""
    losses = {name: method for name, method in METHODS.items() if method.trains} | {"ubgean": UBGEAN}
    if name not in losses:
        raise ActuneError(unknown("loss", name, losses))
    method = losses[name]
    return method.load()(**validate(method.schema, settings).model_dump())
