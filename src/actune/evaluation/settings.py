"""Settings of the evaluation of a frozen encoder."""

from pydantic import Field, field_validator

from actune.errors import unknown
from actune.schema import Count, Settings

# Protocol: its title. Each is a module here with a `scores` function.
PROTOCOLS = {"linear": "linear", "knn": "5-NN", "template": "template"}


class EvaluateSettings(Settings):
    protocols: list[str] = Field(default=list(PROTOCOLS))
    shots: list[Count] = Field(default_factory=list)
    draws: Count = 10
    linear_epochs: Count = 500

    @field_validator("protocols")
    @classmethod
    def _known(cls, names: list[str]) -> list[str]:
        for name in names:
            if name not in PROTOCOLS:
                raise ValueError(unknown("protocol", name, PROTOCOLS))
        return list(dict.fromkeys(names))
