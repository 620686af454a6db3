"""Labelled numbers in free text, and what their labels mean.

A number's label is the run of words just before it: `loss 0.3`, `'eval_loss': 0.3`, `| test acc | 0.9 |`.
A word such as "Test" that stands earlier on the line belongs to the labels after it.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

COLOURS = r"\x1b\[[0-9;?]*[A-Za-z]"
TRAINING = frozenset({"train", "training", "trn", "tr"})
VALIDATION = frozenset({"val", "valid", "validation", "validate", "validating", "dev", "holdout", "heldout"})
EVALUATION = frozenset({"eval", "evaluation", "evaluate", "evaluating"})
TEST = frozenset({"test", "testing", "tst"})
HELD_OUT = VALIDATION | EVALUATION | TEST
LOSSES = frozenset({"loss", "losses", "cost", "nll", "objective"})

_ERRORS = frozenset(
    {"mse", "rmse", "mae", "mape", "bce", "ce", "xent", "crossentropy", "error", "err", "wer", "cer"}
    | {"ppl", "perplexity", "bpc", "bpb", "bpd", "fid", "huber", "smoothl1"}
)
_MERITS = frozenset(
    {"acc", "accuracy", "f1", "auc", "auroc", "precision", "prec", "recall", "map", "iou", "miou", "dice"}
    | {"bleu", "rouge", "psnr", "ssim", "r2", "mcc", "ndcg", "mrr", "pearson", "spearman", "reward", "top"}
)
# With one of these, a label is about something other than the measure's latest value.
_ASIDES = frozenset(
    {"scale", "scaler", "weight", "coef", "lambda", "best", "lowest", "min", "max", "std", "lr", "time"}
)
_NUMBER = re.compile(
    r"""(?P<clock>\d+(?::\d\d)+(?:[.,]\d+)?(?![\d.])|\d{4}[-/]\d\d[-/]\d\d)
    |(?<![\w@])(?<!\w\.)(?<![a-z]/)(?<!@\d\.\d\d-)(?![1-4]d\b)  # not within f1, v1.2, a/2 or 3D
     (?:(?<![a-z]-)|(?<=epoch-)|(?<=step-)|(?<=fold-)|(?=\d+\.\d))  # nor within top-5
     (?P<value>(?:(?<![-+])[-+])?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?(?!\d|_[a-z])
       |[-+]?(?:nan|inf(?:inity)?)\b)
     (?:\ */\ *(?P<total>\d+)(?![\d.]))?
     (?:[^\W\d][\w/]*|\ ?(?:%|(?:[mµun]?s|secs?|seconds|min|[KMG]i?B|\w+/s(?:ec)?)(?:/\w+)?(?![\w/]|\ *[:=])))?
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_WRAPPER = re.compile(r"(?:[\w.]*(?:tensor|array|float\d*)\()?[\s\[(\"']*$", re.IGNORECASE)
_LINK = re.compile(r"[\"'\])]?\s*(?:[:=|│┃]|[-=]+>|-|\s(?:is|was|of))?\s*[:=#]?$")
_WORD = r"[\w@][\w@/.+-]*(?: ?\([\w ]+\)?)?"
_LABEL = re.compile(rf"(?:{_WORD} )*{_WORD}$")
_WHEN = re.compile(r"(.+) (?:at|after|for|in|on|of) ((?:\w+ )?(?:step|epoch|iter|iteration|batch))", re.I)
_PART = re.compile(rf"(?<![\w/.-])({'|'.join(sorted(TRAINING | HELD_OUT))})(?![\w/.-])", re.IGNORECASE)
_AFTER = re.compile(r" ([A-Za-z_]+(?: [A-Za-z_]+)?)(?:[,;]| \||$)")
_REACH = 80  # characters before a number that can be its label


class Labelled(NamedTuple):
    label: str  # empty for a number with no words before it
    value: float
    start: int  # where the number stands in its line
    end: int
    total: int | None = None  # 200, in `12/200`


def in_text(text: str) -> list[Labelled]:
    """Every labelled number, in the order printed."""
    lines = re.sub(COLOURS, "", text).splitlines()
    return [number for line in lines for number in in_line(line) if number.label]


def in_line(line: str) -> list[Labelled]:
    """Every number of one line without colours, labelled or not."""
    found: list[Labelled] = []
    since, part, pending = 0, "", ""
    for match in _NUMBER.finditer(line):
        before = line[max(since, match.start() - _REACH) : match.start()]
        if match["value"] and before.endswith((" the ", " on ", " over ")):
            continue  # a count within a label: "accuracy on the 10000 test images"
        since = match.end()
        if match["clock"]:
            continue
        label, named_part = _label(before)
        part = named_part or part
        label, pending = label or pending or _measure_after(line, match.end()), ""
        if when := _WHEN.fullmatch(label):  # "loss at step 100: 0.5"
            pending, label = when.groups()
        if part and label and not set(words(label)) & (TRAINING | HELD_OUT):
            label = f"{part} {label}"
        value, total = float(match["value"].replace(",", "")), match["total"]
        found.append(Labelled(label, value, *match.span("value"), int(total[:18]) if total else None))
    return found


def _measure_after(line: str, end: int) -> str:
    """For a number with no words before it: `0.53 avg loss, 0.001 rate`."""
    after = _AFTER.match(line, end)
    return after[1] if after and higher_is_better(after[1]) is not None else ""


@lru_cache(maxsize=4096)
def _label(before: str) -> tuple[str, str]:
    """The label that this text ends with, and the last part of the data that it names."""
    lead = _LINK.sub("", _WRAPPER.sub("", before, count=1), count=1)
    label = _LABEL.search(re.sub(r"\w=[\w.-]+ (?=\w)", ", ", lead))  # not the `adam` of `opt=adam loss`
    text = label[0] + ")" * (label[0].count("(") - label[0].count(")")) if label else ""
    return text, "".join(_PART.findall(before)[-1:])


@lru_cache(maxsize=4096)
def words(label: str) -> tuple[str, ...]:
    """In lower case, whatever joins them: `valLoss`, `val/loss` and `valloss` are the same two."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", label).lower()
    text = re.sub(r"\b(train|val|valid|test|eval|total)(?=loss|acc)", r"\1 ", text)
    text = re.sub(r"\btel\b", "test loss", re.sub(r"\btrl\b", "train loss", text))
    text = re.sub(r"(held|hold|cross|log)[\W_](?=out|entropy|loss)", r"\1", text)
    return tuple(re.findall(r"[^\W_]+", text))


def matching(labels: Iterable[str], asked: str) -> list[str]:
    """The labels that someone who types `asked` may mean. More than one is a doubt to put to them."""
    known, wanted = list(dict.fromkeys(labels)), words(asked)
    as_labelled = [words(number.label) for number in in_line(f"{asked} 0")[-1:]]
    return (
        [label for label in known if label == asked]
        or [label for label in known if wanted and words(label) == wanted]
        or [label for label in known if wanted and words(label) in as_labelled]
        or [label for label in known if wanted and words(label)[-len(wanted) :] == wanted]
    )


def is_held_out(label: str) -> bool:
    return not HELD_OUT.isdisjoint(words(label))


def is_loss(label: str) -> bool:
    """Whether it is named as a loss outright, as `mse` is not."""
    terms = words(label)
    named = any(word in LOSSES or word.rstrip("0123456789").endswith("loss") for word in terms)
    if "cost" in terms:  # which is more often a time: `batch_cost`
        named = set(terms) <= {"cost", "avg", "average", "mean", "total", *TRAINING, *HELD_OUT}
    return named and _ASIDES.isdisjoint(terms)


def higher_is_better(label: str) -> bool | None:
    """True of an accuracy and its kin, False of a loss or an error, and None if the label does not say."""
    terms = {form for word in words(label) for form in (word, word.rstrip("0123456789"))}
    if terms & _ASIDES:
        return None
    if is_loss(label) or terms & _ERRORS:
        return False
    return True if terms & _MERITS else None


def is_training_loss(label: str) -> bool:
    return higher_is_better(label) is False and not is_held_out(label)


def held_out_scores(labels: Iterable[str]) -> list[str]:
    """Those that measure held-out data, the fittest to judge by first.

    Validation comes before test, which should not be tuned on; then losses, which are the least noisy.
    """
    scores = [
        label for label in dict.fromkeys(labels) if is_held_out(label) and higher_is_better(label) is not None
    ]
    return sorted(
        scores, key=lambda label: (not TEST.isdisjoint(words(label)), not is_loss(label), len(words(label)))
    )
