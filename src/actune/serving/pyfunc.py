"""What `mlflow.pyfunc.load_model` loads. Every exported MLmodel file names this module, so it must stay here."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from actune.data.decode import UnreadableImage
from actune.errors import ActuneError
from actune.models.store import load
from actune.serving.inference import run_on_files


class Model:
    def __init__(self, folder: str) -> None:
        self.network = load(folder)

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """From paths of images, as a list or a table's `path` column, to a row for each."""
        if isinstance(model_input, pd.DataFrame | dict) and "path" in model_input:
            model_input = model_input["path"]
        paths = np.asarray(model_input, dtype=object).ravel()
        if not len(paths) or not all(isinstance(path, str | Path) for path in paths):
            raise ActuneError("The input should be paths of images: a list, or a table with a `path` column.")

        def refuse(error: UnreadableImage) -> None:
            raise error  # MLflow's callers count on one row out for each row in

        classes = self.network.classes
        outputs = np.concatenate(
            [rows for _, rows in run_on_files(self.network, map(Path, paths), bool(classes), refuse)]
        )
        table = pd.DataFrame({"path": list(map(str, paths))})
        if not classes:
            return table.join(pd.DataFrame(outputs).add_prefix("f"))
        return table.assign(label=[classes[best] for best in outputs.argmax(1)], probability=outputs.max(1))


_load_pyfunc = Model
