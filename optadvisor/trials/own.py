"""The user's own optimizers become cards, and then race like ours."""

import inspect
import pkgutil
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from optadvisor.catalog.cards import YOUR_SETUP, Capabilities, Card, Hyperparameter, Probe, all_cards, card
from optadvisor.errors import InputError
from optadvisor.slot import Slot
from optadvisor.targets.faults import blame
from optadvisor.targets.model_file.definition import Definition
from optadvisor.targets.optimizers import blueprint_of, likeness, state_size
from optadvisor.targets.source import Source

Groups = tuple[dict[str, Any], ...]
TOY_SIDE = 128  # quantised optimizers leave smaller tensors alone
MOST_IDLE_STEPS = 32  # RAdam and its kin gather statistics for some steps before they move


def describe_candidates(
    definition: Definition, model: nn.Module
) -> tuple[tuple[Card, ...], dict[str, Groups]]:
    """From `candidates(model)`: optimizers built on the model, or their classes, in a list or by name."""
    if definition.candidates is None:
        return (), {}
    with blame("candidates"):
        given = definition.candidates(model)
        given = [given] if isinstance(given, Optimizer | type) else given
        pairs = list(given.items()) if isinstance(given, Mapping) else [(None, each) for each in given]
    cards: dict[str, Card] = {}
    groups = {}
    for name, each in pairs:
        with blame("candidates"):
            optimizer = each(model.parameters()) if callable(each) else each
        if not isinstance(optimizer, Optimizer):
            raise InputError(
                f"candidates must return optimizers or their classes, not {type(optimizer).__name__}."
            )
        label = str(name or type(optimizer).__name__)
        taken, wanted = (
            {*cards, *all_cards(), YOUR_SETUP.id},
            "-".join(label.lower().replace(",", " ").split()),
        )
        names = (wanted, f"own-{wanted}", *(f"own-{wanted}-{number}" for number in range(2, len(pairs) + 1)))
        identifier = next(free for free in names if free not in taken)
        cards[identifier] = _card(optimizer, model, identifier, label if identifier == wanted else identifier)
        if len(own := blueprint_of(optimizer, model).groups) > 1 or len(own[0]) > 1:
            groups[identifier] = own
    return tuple(cards.values()), groups


def describe_classes(slot: Slot, source: Source, names: Sequence[str]) -> tuple[Card, ...]:
    """From `--optimizers pkg.module:Class`, for any kind of target."""
    sys.path += [source.folder, str(source.path.parent)]
    cards = []
    for name in names:
        with blame(f"Building {name}"), torch.random.fork_rng(devices=[]):
            kind, model = pkgutil.resolve_name(name), nn.Linear(TOY_SIDE, TOY_SIDE)
            build: Any = kind
            if not (isinstance(kind, type) and issubclass(kind, Optimizer)):
                raise InputError(f"{name} is not a subclass of torch.optim.Optimizer.")
            rate = inspect.signature(kind).parameters.get("lr")
            needs_rate = rate is not None and not isinstance(rate.default, int | float)
            try:
                optimizer = build(
                    model.parameters(), **{"lr": card("adamw").probe.start_lr} if needs_rate else {}
                )
            except Exception as error:
                raise InputError(
                    f"{name} cannot be built from a model's parameters alone ({type(error).__name__}: {error}). "
                    "If it needs other arguments or groups, build it in a model file's `candidates(model)`."
                ) from error
            cards.append(_card(optimizer, model, name, kind.__name__))
    return tuple(cards)


def _card(optimizer: Optimizer, model: nn.Module, identifier: str, label: str) -> Card:
    blueprint = blueprint_of(optimizer, model)
    arguments, constructor = blueprint.arguments, blueprint.constructor
    if "<locals>" in constructor:
        raise InputError(
            f"{label} is defined inside a function, so no export could import it. Move it to the top."
        )
    if not isinstance(arguments.get("lr"), int | float) or arguments["lr"] <= 0:
        raise InputError(f"{label} has no `lr` above 0, so there is no rate to search. Give it one.")
    # The way that probes and exports will build it, on a toy so that the model stays as it is.
    toy = nn.Linear(TOY_SIDE, TOY_SIDE, bias=False)
    options = {name: value for name, value in blueprint.groups[0].items() if name != "params"}
    with blame(f"{label}, built again from its arguments,"), torch.enable_grad():
        again = type(optimizer)([{"params": list(toy.parameters()), **options}], **arguments)
        before = toy.weight.detach().clone()
        getattr(again, "train", lambda: None)()
        for step in range(MOST_IDLE_STEPS):
            toy(torch.eye(TOY_SIDE)).square().sum().backward()
            again.step()
            if step and not torch.equal(before, toy.weight):
                break
        else:
            raise InputError(f"{label} does not move the weights when its step is called with no closure.")
    like = card(likeness(optimizer) or "adamw")
    averages = hasattr(optimizer, "eval")
    return Card(
        id=identifier,
        origin="user",
        name=label,
        class_name=constructor,
        family=like.family if likeness(optimizer) else "yours",
        purpose="One of your own candidates.",
        paper="",
        state_size=state_size(again),
        decay=_kind_of_decay(type(optimizer), arguments, options),
        hyperparameters={
            name: Hyperparameter(default=value, meaning="") for name, value in arguments.items()
        },
        capabilities=Capabilities(averages_weights=averages, needs_no_schedule=averages),
        probe=Probe(
            start_lr=arguments["lr"],
            settings={name: value for name, value in arguments.items() if name != "lr"},
            passes=like.probe.passes,
            matrix_products=like.probe.matrix_products,
        ),
    )


def _kind_of_decay(kind: type, arguments: dict[str, Any], options: dict[str, Any]) -> Any:
    """Seen by trying it: with no gradient, a decoupled decay shrinks the weights by just lr × decay."""
    if not isinstance(arguments.get("weight_decay"), int | float):
        return "none"
    weight = nn.Parameter(torch.ones(TOY_SIDE, TOY_SIDE))
    optimizer = kind([{**options, "params": [weight], "lr": 0.01, "weight_decay": 0.5}], **arguments)
    getattr(optimizer, "train", lambda: None)()
    for _ in range(2):
        weight.grad = torch.zeros_like(weight)
        before = weight.mean().item()
        optimizer.step()
    is_plain_sgd = likeness(optimizer) == "sgd"
    return (
        "decoupled" if abs(weight.mean().item() / before - 0.995) < 1e-4 and not is_plain_sgd else "coupled"
    )
