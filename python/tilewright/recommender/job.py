"""Training into a folder: a checkpoint after every epoch, then the model and its metrics."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilewright.recommender import storage
from tilewright.recommender.evaluation import evaluate, popularity
from tilewright.recommender.log import Log
from tilewright.recommender.recipe import EPOCHS, Config
from tilewright.recommender.storage import Checkpoint, TrainedModel
from tilewright.recommender.training import Trainer


def check_folder(folder: Path, *, resume: bool, force: bool) -> None:
    """Refuses a folder that cannot or may not be written, before the log is read."""
    if resume and force:
        raise ValueError("--resume continues a run and --force starts it over; pass only one")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file; name a folder")
    for name in (storage.CHECKPOINT, storage.WEIGHTS, storage.DESCRIPTION, storage.METRICS):
        if (folder / name).exists() and not (resume or force):
            raise ValueError(
                f"{folder / name} exists; pass --resume to continue or --force to start over"
            )


class Job:
    """One run. A setting left as None is the checkpoint's when resuming, and else the default."""

    def __init__(
        self,
        log: Log,
        folder: Path,
        *,
        config: Config | None = None,
        epochs: int | None = None,
        seed: int | None = None,
        resume: bool = False,
    ) -> None:
        if log.sequences.lengths.max() < 3:
            raise ValueError(
                "no user has three events, two to train on and one to test; "
                "check that --columns names the user first"
            )
        if len(log.items) < 2:
            raise ValueError("the log has only one item, so there is nothing to rank")
        self._log, self._folder = log, folder
        if resume:
            start = _continued(storage.load_checkpoint(folder), log, config, epochs, seed)
        else:
            config = config or Config.BASE
            start = Checkpoint(log.fingerprint(), config, seed or 0, epochs or EPOCHS, [], {})
        self._start = start
        self.epochs = start.epochs
        self.trainer = Trainer(
            log.sequences.without_last(), len(log.items), Config(start.config).recipe, start.seed
        )
        if resume:
            self.trainer.restore(start.state, start.losses)

    def run(self, after_step: Callable[[], object] = lambda: None) -> dict[str, Any]:
        """Trains the remaining epochs, saves the model, and returns what metrics.json holds."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self._save_checkpoint()  # so that the first epoch can be resumed too
        while len(self.trainer.losses) < self.epochs:
            self.trainer.run_epoch(after_step)
            self._save_checkpoint()

        log, model = self._log, self.trainer.model
        metrics = evaluate(model, log.sequences) | {
            "users": len(log.users),
            "tested_users": int((log.sequences.lengths >= 2).sum()),
            "items": len(log.items),
            "events": len(log.sequences.items),
            "config": self._start.config,
            "seed": self._start.seed,
            "epochs": self.epochs,
            "losses": self.trainer.losses,
        }
        counts = popularity(log.sequences, len(log.items))
        storage.save_model(self._folder, TrainedModel(model, log.items, counts))
        storage.write_json(self._folder / storage.METRICS, metrics)
        return metrics

    def _save_checkpoint(self) -> None:
        now = replace(self._start, losses=self.trainer.losses, state=self.trainer.state())
        storage.save_checkpoint(self._folder, now)


def _continued(
    saved: Checkpoint, log: Log, config: Config | None, epochs: int | None, seed: int | None
) -> Checkpoint:
    if saved.log != log.fingerprint():
        raise ValueError(
            "cannot resume: the checkpoint was trained on another log, "
            "or with other --columns or --time-format"
        )
    for option, given, kept in (("--config", config, saved.config), ("--seed", seed, saved.seed)):
        if given is not None and given != kept:
            raise ValueError(f"cannot resume with {option} {given}: the checkpoint has {kept}")
    if epochs is not None and epochs < len(saved.losses):
        raise ValueError(f"cannot resume with --epochs {epochs}: {len(saved.losses)} are done")
    return replace(saved, epochs=epochs or saved.epochs)
