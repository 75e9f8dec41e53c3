"""The fine-tuning objectives."""

from actune.registry import Entry, Registry

OBJECTIVES: Registry[Entry] = Registry("objective")
OBJECTIVES.register("empirical", Entry(code="actune.training.objectives.ubgean:Empirical"))
OBJECTIVES.register("ubgean", Entry(code="actune.training.objectives.ubgean:Ubgean"))
OBJECTIVES.register("ubgean_semi", Entry(code="actune.training.objectives.ubgean:SemiSupervisedUbgean"))
OBJECTIVES.register("augmented", Entry(code="actune.training.objectives.augmented:Augmented"))
