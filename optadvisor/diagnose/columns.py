"""What a log's columns hold, going by their names."""

from collections.abc import Iterable

from optadvisor import labelled
from optadvisor.diagnose.table import Table
from optadvisor.errors import InputError
from optadvisor.labelled import words
from optadvisor.wording import listed

# In order of preference.
_STEPS = ("step", "steps", "iteration", "iter", "iters", "itr", "it", "update", "updates", "batch", "batches")
_EPOCHS = ("epoch", "ep", "epochs")
_INDEX = {"id", "idx", "index", "no", "num", "number"}
_NOT_A_COUNT = {"per", "time", "ms", "s", "sec", "max", "warmup", "best", "last", "size", "tokens", "skipped"}
_PLAIN = labelled.TRAINING | {"step", "batch", "iter", "metrics", "info", "root", "current", "value"}
_SUMMARISED = {"epoch", "running", "avg", "average", "mean", "smooth", "smoothed", "ema"}
METRIC_NAMES = ("metric", "tag", "key", "name", "variable")
# Values of these name repeats of one set-up; values of the others name different things.
REPEATS = frozenset({"run", "seed", "fold", "rank", "trial", "repeat", "worker"})
VARIANTS = frozenset({"optimizer", "model", "method", "experiment", "config", "task", "dataset"})
# A change in one of these moves the level of the loss, through no fault of the optimizer.
STAGES = frozenset(
    {"stage", "phase", "task", "dataset", "data", "shard", "mix", "mixture", "domain", "source", "curriculum"}
    | {"seq", "seqlen", "sequence", "context", "ctx", "resolution", "imgsz", "bs", "bsz", "batchsize"}
)


def is_familiar(name: str) -> bool:
    return is_measure(name) or is_step(name) or is_epoch(name) or words(name) == ("value",)


def is_measure(name: str) -> bool:
    return labelled.higher_is_better(name) is not None


def _counts(name: str) -> str:
    """The thing that a column numbers, if it does: `step`, for `trainer/global_step`."""
    terms = [word for word in words(name) if word not in _INDEX | labelled.TRAINING | labelled.HELD_OUT]
    counts = terms and _NOT_A_COUNT.isdisjoint(terms) and not is_measure(name) and not is_rate(name)
    return terms[-1] if counts else ""


def is_step(name: str) -> bool:
    return _counts(name) in _STEPS


def is_epoch(name: str) -> bool:
    return _counts(name) in _EPOCHS


def counter_name(label: str) -> str | None:
    """One name for a counter, whatever words a console prints before it."""
    if is_epoch(label):
        return "epoch"
    return "global " * ("global" in words(label)) + _counts(label) if is_step(label) else None


def is_rate(name: str) -> bool:
    terms = words(name)
    return bool({"lr", "lrs", "learningrate"} & {*terms}) or {"learning", "rate"} <= {*terms}


def is_gradient_norm(name: str) -> bool:
    terms = set(words(name)) - _PLAIN - {"total", "global", "l2", "2", "0"}
    graded = "norm" in terms and bool(terms & {"grad", "grads", "gradient"}) and "max" not in terms
    return graded or terms in ({"norm"}, {"gnorm"}, {"gradnorm"}, {"grad"})


def is_stage(name: str) -> bool:
    terms = set(words(name))
    sized = "size" in terms and bool(terms & {"batch", "image", "img", "block"})
    return (sized or bool(terms & STAGES)) and "time" not in terms and not is_measure(name)


def is_series(name: str) -> bool:
    terms = [word for word in words(name) if word not in _INDEX | {"name", "uuid"}]
    return 0 < len(terms) <= 2 and terms[-1] in REPEATS | VARIANTS and not is_familiar(name)


def step_columns(names: Iterable[str]) -> list[str]:
    """The likeliest first."""
    return sorted(
        filter(is_step, names),
        key=lambda name: ("global" not in words(name), _STEPS.index(_counts(name)), len(words(name))),
    )


def named(columns: list[str], wanted: tuple[str, ...]) -> str | None:
    """The column with the most preferred of these names, after any prefix such as `train/`."""
    spelt = {" ".join(words(column.rpartition("/")[2])): column for column in reversed(columns)}
    return next((spelt[name] for name in wanted if name in spelt), None)


def run_and_metric(column: str) -> tuple[str, str]:
    """Weights & Biases calls a column `RUN - METRIC`."""
    run, _, metric = column.rpartition(" - ")
    return run, metric


def filled(table: Table) -> dict[str, int]:
    """How many cells each column has, leaving out empty ones and Weights & Biases' bands."""
    counts = {column.name: len(column) - column.null_count() for column in table.frame}
    return {name: n for name, n in counts.items() if n and not name.upper().endswith(("__MIN", "__MAX"))}


def loss_columns(table: Table, asked: str | None) -> tuple[list[str], list[str]]:
    """The training loss, in one column or one for each run of an export; and the other candidates."""
    points = filled(table)
    by_metric: dict[str, list[str]] = {}
    for column in points:
        by_metric.setdefault(run_and_metric(column)[1], []).append(column)
    if not by_metric:
        raise InputError("No line of it has a labelled number." if table.is_console else "It holds no data.")
    counts = {metric: points[columns[0]] for metric, columns in by_metric.items()}
    kind, known = "column", list(by_metric)
    if table.is_console:
        kind, known = "label", list(table.labels)
    has = f"It has {quoted(known)}." if known else "No line of it has a labelled number."

    if asked is not None:
        choices = {column: [column] for column in points} | by_metric
        meant = labelled.matching(by_metric if asked not in points else points, asked)
        if len(meant) != 1:
            raise InputError(f"It has no {kind} {asked!r}. {has}")
        return choices[meant[0]], []

    candidates = _candidates(counts, table)
    found = _likeliest({name: counts[name] for name in candidates})
    if table.is_console and len(found) > 1 and not any(map(_subject, found)):
        found = [name for name in found if _is_beside_a_step(table, name)] or found
    if len(found) > 1:
        raise InputError(f"{quoted(found)} could each be the training loss. Choose one with --column.")
    if not found:
        remedy = "Choose one with --column." if known else "Print the loss after a word, as in `loss 0.52`."
        raise InputError(f"No {kind} is named like a training loss. {has} {remedy}")
    others = [name for name in candidates if name != found[0]]
    # Its own average over each epoch is no other loss.
    return by_metric[found[0]], [
        name for name in others if _subject(name) != _subject(found[0]) or _SUMMARISED.isdisjoint(words(name))
    ]


def _is_beside_a_step(table: Table, name: str) -> bool:
    has_loss = table.frame[name].is_not_null()
    return any(
        (table.frame[step].is_not_null() & has_loss).any() for step in step_columns(table.frame.columns)
    )


def _candidates(points: dict[str, int], table: Table) -> list[str]:
    if table.is_console:
        points = {name: count for name, count in points.items() if not _is_setting(table, name, count)}
    # A label that is printed once or twice is a summary or a line of a traceback.
    most = max((count for name, count in points.items() if labelled.is_training_loss(name)), default=0)
    names = [name for name in points if points[name] >= min(most, 3) and not labelled.is_held_out(name)]
    measures = list(filter(labelled.is_training_loss, names))
    return (
        list(filter(labelled.is_loss, measures))
        or measures
        or [name for name in names if words(name) and set(words(name)) <= labelled.TRAINING | {"value"}]
        or [name for name in names if name.isdigit() and _has_only_numbered_columns(table, name)]
    )


def _is_setting(table: Table, name: str, count: int) -> bool:
    """Such as `FOCAL_LOSS_GAMMA: 2` or `train = 1`, printed at each start."""
    if not table.frame[name].dtype.is_numeric():
        return True
    is_plain_loss = labelled.is_loss(name) and not _subject(name)
    return count < 10 and not is_plain_loss and table.frame[name].drop_nulls().n_unique() == 1


def _has_only_numbered_columns(table: Table, name: str) -> bool:
    others = [other for other in table.frame.columns if other != "step"]
    return all(other.split()[-1].isdigit() for other in others) and table.numbers(name).is_not_null().any()


def _likeliest(points: dict[str, int]) -> list[str]:
    """The whole loss comes before its parts, every step before averages, and more points before fewer."""
    whole = [name for name in points if labelled.is_loss(name) and not _subject(name)]
    if not whole:
        return list(points)
    losses = [name for name in whole if "total" in words(name) and 2 * points[name] > max(points.values())]
    losses = losses or whole
    most = max(points[name] for name in losses)
    losses = [name for name in losses if points[name] >= 0.9 * most]
    return [name for name in losses if _SUMMARISED.isdisjoint(words(name))] or losses


def _subject(name: str) -> set[str]:
    """What sets this measure apart from a plain loss: `kl`, `box`, `mse`."""
    return set(words(name)) - _PLAIN - _SUMMARISED - labelled.HELD_OUT - labelled.LOSSES - {"total", "set"}


def held_out_columns(points: dict[str, int], loss: str) -> list[str]:
    """The held-out twins of the training loss, or else the held-out losses; the fittest first."""
    run, metric = run_and_metric(loss)
    names = {
        run_and_metric(name)[1]: name
        for name in points
        if run_and_metric(name)[0] == run and name != loss and labelled.is_held_out(run_and_metric(name)[1])
    }
    if is_measure(metric):
        fit = [name for name in labelled.held_out_scores(names) if not labelled.higher_is_better(name)]
    else:
        fit = [name for name in names if _subject(name) == _subject(metric) and not is_measure(name)]
    fit = [name for name in fit if points[names[name]] > 1] or fit
    twins = [name for name in fit if _subject(name) == _subject(metric)]
    return [names[name] for name in twins or [name for name in fit if labelled.is_loss(name)] or fit]


def quoted(names: list[str], most: int = 20) -> str:
    shown = [repr(name[:60]) for name in names[:most]]
    return listed(shown + [f"{len(names) - most} more"] * (len(names) > most))
