"""Time one step of each optimizer beside its oracle, on ResNet-18's and a small transformer's parameters.

    python -m benchmarks.optimizer_steps [--only adamw,muon] [--device cuda]

The two take turns on the same gradients, under the race's settings, and the figure is the median of the
pairs' ratios. On a CPU it is process time on one thread. It exits 1 if a ratio is above 1.10.
On a CPU torch's Muon is timed in float32, since in bfloat16 it is too slow to be a fair peer.
"""

import argparse
import contextlib
import itertools
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torchvision
from torch import Tensor, nn

from optadvisor import optim
from optadvisor.catalog.cards import Card, all_cards, card
from optadvisor.errors import InputError
from tests.optim.oracles import TABLE

TARGET = 1.10
CPU_SPEED_UPS = {"muon": 2.5, "soap": 2.0}  # aimed at, over the fastest public implementation
SECONDS_A_ROW = 1.2
FEWEST_STEPS, MOST_PAIRS = 3, 40


def small_transformer(width: int = 256, words: int = 1024) -> nn.Module:
    blocks = (nn.TransformerEncoderLayer(width, 4, 4 * width) for _ in range(4))
    return nn.Sequential(nn.Embedding(words, width), *blocks, nn.Linear(width, words))


MODELS: dict[str, Callable[[], nn.Module]] = {
    "ResNet-18": lambda: torchvision.models.resnet18(num_classes=10),
    "transformer": small_transformer,
}


def clock(device: torch.device) -> float:
    if device.type == "cpu":
        return time.process_time()
    torch.accelerator.synchronize(device)
    return time.perf_counter()


def step_timer(
    cls: Callable[..., torch.optim.Optimizer], found: Card, weights: list[Tensor]
) -> Callable[[list[Tensor]], float]:
    params = [w.clone() for w in weights]
    for w in params:
        w.grad = torch.empty_like(w)
    decay = {} if found.decay == "none" else {"weight_decay": 0.01}
    with contextlib.redirect_stdout(sys.stderr):  # one oracle prints
        optimizer = cls(params, **found.probe.settings, **decay)

    def timed_step(grads: list[Tensor]) -> float:
        # Afresh each step, since some oracles overwrite them.
        torch._foreach_copy_([w.grad for w in params], grads)
        started = clock(params[0].device)
        optimizer.step()
        return clock(params[0].device) - started

    return timed_step


def compare(found: Card, weights: list[Tensor], gradients: list[list[Tensor]]) -> tuple[float, float, float]:
    """Our seconds a step, the oracle's, and their ratio."""
    row = TABLE[found.id]
    if all(len(shape) == 2 for shape in row.shapes):  # the oracle takes only matrices
        weights, *gradients = ([t.flatten(1) for t in each if t.ndim > 1] for each in (weights, *gradients))
    ours = step_timer(getattr(optim, found.class_name), found, weights)
    theirs = step_timer(row.oracle, found, weights)
    for _ in range(row.untimed_steps):
        ours(gradients[0]), theirs(gradients[0])

    turns = itertools.cycle(reversed(gradients))
    pairs: list[tuple[float, float]] = []
    while len(pairs) * row.cycle < FEWEST_STEPS or (
        len(pairs) < MOST_PAIRS and sum(map(sum, pairs)) * row.cycle < SECONDS_A_ROW
    ):
        mine, other = zip(
            *((ours(grads), theirs(grads)) for grads in itertools.islice(turns, row.cycle)), strict=True
        )
        pairs.append((statistics.mean(mine), statistics.mean(other)))
    our_times, their_times = zip(*pairs, strict=True)
    ratio = statistics.median(mine / other for mine, other in pairs)
    return statistics.median(our_times), statistics.median(their_times), ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", help="optimizer ids, with commas between them")
    parser.add_argument("--device", default="cpu", type=torch.device)
    arguments = parser.parse_args()
    try:
        cards = [card(name) for name in arguments.only.split(",")] if arguments.only else all_cards().values()
    except InputError as error:
        parser.error(str(error))
    torch.set_num_threads(1)
    torch.manual_seed(0)
    problems = {}
    for model, make in MODELS.items():
        weights = [w.detach().to(arguments.device) for w in make().parameters()]
        problems[model] = weights, [[0.01 * torch.randn_like(w) for w in weights] for _ in range(2)]

    print(f"torch {torch.__version__} on {arguments.device}\n")
    print("| optimizer |" + "".join(f" {model}, ms | oracle, ms | ratio |" for model in MODELS))
    print("|---|" + "--:|" * 3 * len(MODELS))
    ratios = []
    for found in cards:
        line = f"| {found.id} |"
        for model, problem in problems.items():
            ours, theirs, ratio = compare(found, *problem)
            line += f" {ours * 1000:.1f} | {theirs * 1000:.1f} | {ratio:.2f} |"
            ratios.append((ratio, found.id, model))
        print(line, flush=True)
    for ratio, name, model in ratios:
        if name in CPU_SPEED_UPS and arguments.device.type == "cpu":
            print(f"\n{name} on {model}: {1 / ratio:.1f} times as fast. The aim is {CPU_SPEED_UPS[name]:g}.")
    worst, name, model = max(ratios)
    print(f"\nWorst ratio: {worst:.2f} ({name} on {model}). The target is {TARGET:.2f} or less.")
    sys.exit(worst > TARGET)


if __name__ == "__main__":
    main()
