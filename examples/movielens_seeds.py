"""Trains the recommender once per seed, with the fused operators or in plain PyTorch.

    python examples/movielens_seeds.py ml-100k.inter --form fused --seeds 0 1 2
    python examples/movielens_seeds.py ml-100k.inter --form plain --seeds 0 1 2

The spread over seeds is the noise against which a difference between the forms is judged.
"""

import argparse
import statistics
import time
from pathlib import Path

from tilewright.bench.plain_recipe import MODELS
from tilewright.recommender.evaluation import METRICS, evaluate
from tilewright.recommender.log import read_log
from tilewright.recommender.recipe import EPOCHS, Config
from tilewright.recommender.training import Trainer


def show(label: str, metrics: dict[str, float], remark: str = "") -> None:
    figures = "  ".join(f"{name} {metrics[name]:.4f}" for name in METRICS)
    print(f"{label:<12}{figures}  {remark}".rstrip(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("log", type=Path)
    parser.add_argument("--form", choices=list(MODELS), default="fused")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--config", type=Config, choices=list(Config), default=Config.BASE)
    parser.add_argument("--columns", metavar="USER,ITEM,TIME")
    args = parser.parse_args()

    log = read_log(args.log, args.columns)
    training = log.sequences.without_last()
    runs = []
    for seed in args.seeds:
        trainer = Trainer(training, len(log.items), args.config.recipe, seed, MODELS[args.form])
        start = time.perf_counter()
        for _ in range(args.epochs):
            trainer.run_epoch()
        seconds = time.perf_counter() - start
        metrics = evaluate(trainer.model, log.sequences)
        runs.append(metrics["model"])
        show(f"seed {seed}", metrics["model"], f"trained in {seconds:.0f} s")
    if len(runs) > 1:
        for label, summary in (("mean", statistics.mean), ("std", statistics.stdev)):
            show(label, {name: summary(run[name] for run in runs) for name in METRICS})
    show("popularity", metrics["popularity"])


if __name__ == "__main__":
    main()
