"""Fine-tunes an encoder into a classifier, and scores the epoch that is best on validation."""

import torch

from actune.data.feeds import FreshViews
from actune.data.imageset import SPLITS, open_split
from actune.data.splits import stratified_sample
from actune.evaluation.diagnostics import measure_bound
from actune.evaluation.rows import ACCURACY, Row
from actune.models.store import load, save_network
from actune.progress import log
from actune.training import team
from actune.training.finetuning import Finetuning, accuracy
from actune.training.loop import fit
from actune.training.settings import FinetuneSettings
from actune.workflow.task import Task


def run(task: Task, finetune: FinetuneSettings, seed: int) -> None:
    splits = {name: open_split(task.input("dataset"), name) for name in SPLITS}
    train, val, test = splits.values()
    if not train.classes:
        log.info("there are no labels to fine-tune with")
        return
    network = load(task.input("encoder")).place(task.start_torch())
    torch.manual_seed(seed)
    objective = Finetuning(network, finetune.objectives[0], finetune, train, val, seed)
    history = fit(objective, finetune, seed, task.checkpoint, task.on_epoch)
    if team.rank():
        return
    task.save_curves(history)
    save_network(objective.chosen, task.out)

    scores = {
        metric: accuracy(objective.chosen, splits[name]) for name, metric in ACCURACY.items() if len(splits[name])
    }
    scores["chosen_epoch"] = int(objective.chosen_epoch)
    if finetune.bound_images and len(test):
        sample = stratified_sample(test.labels, finetune.bound_images, seed=0)
        feed = FreshViews(test.images, objective.feed.recipe, 1, seed, objective.device)
        scores |= measure_bound(objective.chosen, test, sample, feed, finetune.bound_draws)
    task.save_scores([Row("finetune", metric, value, finetune.labels_per_class) for metric, value in scores.items()])
    if "top1" in scores:
        log.info("test accuracy: %.2f, with the weights of epoch %d", scores["top1"], scores["chosen_epoch"])
