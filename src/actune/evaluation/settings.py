"""Settings of the evaluation of a frozen encoder."""

from pydantic import Field, field_validator

from actune.evaluation.registry import PROTOCOLS
from actune.schema import Count, Settings

PROBE = "probe"  # in a contest, the objective of a linear probe on a frozen encoder


class EvaluateSettings(Settings):
    protocols: list[str] = Field(default=["linear", "knn", "template"])
    shots: list[Count] = Field(default_factory=list)  # also score with so many labels per class
    draws: Count = 10  # of those labels
    linear_epochs: Count = 500

    @field_validator("protocols")
    @classmethod
    def _known(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(map(PROTOCOLS.known, names)))

    @property
    def pair_readers(self) -> list[str]:
        return [name for name in self.protocols if PROTOCOLS[name].reads_pairs]
