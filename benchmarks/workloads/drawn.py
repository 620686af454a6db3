"""A family of small workloads for the prior. `drawn.py TASK NUMBER` draws a model, a data size and a run for a task."""

import math
import sys
from random import Random

import _adapters
import _data
import _tasks
import torch
from torch import nn

_random = Random(" ".join(sys.argv[1:3]))
_task = getattr(_tasks, sys.argv[1])(_random)


def _between(low, high):
    return math.exp(_random.uniform(math.log(low), math.log(high)))


STEPS = 10 * round(_between(14, 110))
BATCH, WIDTH, DEPTH = (
    _random.choice((16, 32, 32, 64)),
    _random.choice((16, 24, 32, 48)),
    _random.randint(1, 3),
)
ACTIVATION = _random.choice((nn.ReLU, nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh))
NORM = _random.choice((nn.Identity, nn.Identity, nn.LayerNorm, nn.LayerNorm, nn.BatchNorm1d))
IS_RESIDUAL, DROPOUT = _random.random() < 0.4, _random.choice((0, 0, 0, 0.1))
EMBEDDING_SIZE = _random.choice((1, 1, 0.1, 0.02))
START = _random.choice(("scratch",) * 8 + ("whole", "adapters"))
if _task.body in ("factors", "attention", "convolutions"):
    START = "scratch"
IS_CLASSIFIER = not _task.targets.is_floating_point()
OUTPUTS = int(_task.targets.max()) + 1 if IS_CLASSIFIER else _task.targets.shape[1]

_held_out = min(1_024, len(_task.inputs) // 3)
_epochs = 1 if _random.random() < 0.3 else _between(1.5, 60 if START == "scratch" else 10)
_size = min(max(round(STEPS * BATCH / _epochs), 16 * BATCH, 800), len(_task.inputs) - _held_out)
(_inputs, _targets), _validation, _rest = _data.split(
    _task[:2], _size, _held_out, len(_task.inputs) - _held_out - _size
)
_noise = _random.choice((0, 0, 0, 0.15, 0.3))
if IS_CLASSIFIER:
    _wrong = round(_noise * _size)
    _targets[:_wrong] = torch.randint(OUTPUTS, (_wrong,), generator=_data.generator())
else:
    _targets += 2 * _noise * _targets.std() * torch.randn(_targets.shape, generator=_data.generator())
train_dataloader, _, _ = _data.loaders((_inputs, _targets), _validation, _rest, BATCH)
_, val_dataloader, _ = _data.loaders((_inputs, _targets), _validation, _rest, 512)
if IS_CLASSIFIER and _random.random() < 0.4:
    MAXIMIZE, evaluate = True, _data.accuracy
if _random.random() < 0.2:
    CLIP_GRAD_NORM = 1.0
# It stands for augmentation, under which many epochs need not overfit.
JITTER = _inputs.is_floating_point() and _random.choice((0, 0, 0.5 * float(_inputs.std(0).median())))


def _embedding(width):
    table = nn.Embedding(int(_task.inputs.max()) + 1, width)
    nn.init.normal_(table.weight, std=min(EMBEDDING_SIZE, 0.1 if _task.body == "factors" else 1))
    return table


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.linear = NORM(WIDTH), nn.Linear(WIDTH, WIDTH)
        self.rest = nn.Sequential(ACTIVATION(), nn.Dropout(DROPOUT))

    def forward(self, state):
        return self.rest(self.linear(self.norm(state))) + (state if IS_RESIDUAL else 0)


class Bag(nn.Module):
    def forward(self, vectors):
        return vectors.mean(1)


class Product(nn.Module):
    def forward(self, pair):
        return pair[:, 0] * pair[:, 1]


class Attention(nn.Module):
    """The last token's state, after one look at the others."""

    def __init__(self):
        super().__init__()
        self.positions = nn.Parameter(0.1 * torch.randn(_inputs.shape[1], WIDTH))
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.key_value = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * WIDTH)

    def forward(self, vectors):
        state = self.norm(vectors + self.positions)
        keys, values = self.key_value(state).unflatten(2, (2, 4, -1)).unbind(2)
        weights = (self.query(state[:, -1:]).unflatten(2, (4, -1)) * keys).sum(3, keepdim=True) / 2
        return state[:, -1] + (weights.softmax(1) * values).sum(1).flatten(1)


def _stem():
    count = _inputs.shape[1]
    return {
        "perceptron": lambda: [nn.Linear(count, WIDTH), ACTIVATION()],
        "tokens": lambda: [_embedding(8), nn.Flatten(), nn.Linear(8 * count, WIDTH), ACTIVATION()],
        "bag": lambda: [_embedding(12), Bag(), nn.Linear(12, WIDTH), ACTIVATION()],
        "attention": lambda: [_embedding(WIDTH), Attention()],
        "factors": lambda: [_embedding(WIDTH), *[nn.Linear(WIDTH, WIDTH)] * (DEPTH > 1), Product()],
        "convolutions": lambda: [
            *(nn.Conv2d(3, 8, 2, 2), nn.BatchNorm2d(8), ACTIVATION()),
            *(nn.Conv2d(8, 12, 2, 2), ACTIVATION(), nn.Flatten(), nn.Linear(48, WIDTH)),
        ],
    }[_task.body]()


def _new_model():
    blocks = DEPTH - (_task.body != "perceptron") - (_task.body == "factors") + (START != "scratch")
    return nn.Sequential(*_stem(), *(Block() for _ in range(blocks)), nn.Linear(WIDTH, OUTPUTS))


def compute_loss(model, batch):
    loss = nn.functional.cross_entropy if IS_CLASSIFIER else nn.functional.mse_loss
    inputs, targets = batch
    if JITTER and model.training:
        inputs = inputs + JITTER * torch.randn(inputs.shape)
    return loss(model(inputs), targets)


def _pretrain():
    """On a coarser task: half as many classes, or the targets' signs."""
    inputs, targets = _rest if len(_rest[0]) >= _size else (_inputs, _targets)
    targets = targets // 2 if IS_CLASSIFIER else targets.sign()
    return _data.pretrained(
        _new_model(),
        torch.arange(len(inputs)),
        lambda model, rows: compute_loss(model, (inputs[rows], targets[rows])),
        1_000,
    )


WEIGHTS = START != "scratch" and _data.cached("-".join(sys.argv[1:3]), _pretrain)


def make_model():
    model = _new_model()
    if WEIGHTS:
        model.load_state_dict(WEIGHTS)
        model[-1].reset_parameters()
    if START == "adapters":
        model[:-1].requires_grad_(False)
        for block in [module for module in model if isinstance(module, Block)]:
            block.linear = _adapters.Adapted(block.linear, 4)
    return model
