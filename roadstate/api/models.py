"""A model in a program's hands: just trained, or loaded from its file."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from roadstate.api.inputs import PathLike, input_errors
from roadstate_agent import models
from roadstate_agent.contract.tasks import VEHICLE_TASK
from roadstate_agent.support.errors import UserError
from roadstate_agent.support.files import read_bytes, refuse_to_overwrite, write_atomically

if TYPE_CHECKING:
    from roadstate_trainer.tasks import Training

BUNDLED = "bundled"


class Model:
    """What `train` and `load` give. `save` writes the file that a device runs.

    >>> model = roadstate.train("freeway", station)
    >>> model.task, model.method, model.features
    ('freeway', 'fcm', ('flow_vph', 'speed_kmh'))
    """

    def __init__(self, runtime: models.Model, training: "Training | None" = None) -> None:
        self._training = training
        #: The model as the agent runs it. `runtime.predict(features, site)` gives its raw outputs.
        self.runtime = runtime
        self.task = self.runtime.task
        self.method = self.runtime.method
        self.features = self.runtime.features
        self.states = self.runtime.states
        self.sites = tuple(self.runtime.sites)

    def __repr__(self) -> str:
        return f"<roadstate.Model {self.id}: {self.task} by {self.method}, {len(self.sites)} site(s)>"

    @property
    def id(self) -> str:
        """The start of the file's SHA-256, which records carry as `model`. Each format has its own."""
        return self.runtime.id

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What training found: its data, its scores and what it left out. A file keeps only the main part."""
        if self._training:
            return self._training.summary
        return {key: self.runtime.header.get(key) for key in ("trained_on", "scores")}

    def save(self, path: PathLike) -> "Model":
        """Writes `.json` or `.onnx`, once the agent's runtime has given the same numbers for it.

        Gives the model as it was saved, whose `id` is the one that records will carry.

        >>> roadstate.train("freeway", station).save("station.onnx").task
        'freeway'
        """
        with input_errors():
            path = models.check_suffix(Path(path))
            refuse_to_overwrite([], path)
            saved = replace(self.runtime, path=path)
            if path.suffix.lower() != self.runtime.path.suffix.lower():
                from roadstate_trainer import export

                fitted = (
                    self._training.fitted if self._training else export.fitted_from(self.runtime, saved.data)
                )
                saved = export.checked(fitted, path)
            write_atomically(path, saved.data)
            return Model(saved, self._training)

    def report(self, path: PathLike) -> None:
        """Writes the training report, one HTML page that needs no network."""
        with input_errors():
            if not self._training:
                raise UserError("a report needs the training data; ask the model that 'train' gave")
            self._training.make_report().write(Path(path))


def load(path: PathLike) -> Model:
    """Reads a model file. `"bundled"` names the congestion model that comes with roadstate.

    >>> roadstate.load("bundled").states
    ('light', 'heavy', 'jam')
    """
    with input_errors():
        if str(path) == BUNDLED:
            from roadstate_agent.estimators import find_estimator

            path = find_estimator(VEHICLE_TASK).bundled_model or path
        path = models.check_suffix(Path(path))
        data = read_bytes(path, limit_bytes=models.MAX_MODEL_BYTES)
        return Model(replace(models.parse_model(data, path), data=data))


def save(model: Model, path: PathLike) -> Model:
    """The same as `model.save(path)`.

    >>> roadstate.save(roadstate.load("bundled"), "copy.json").id == roadstate.load("bundled").id
    True
    """
    return model.save(path)
