"""`optadvisor guide`."""

import shutil
import textwrap
from collections.abc import Sequence
from typing import Any

from optadvisor.catalog.cards import card
from optadvisor.cli.options import Json, with_answers
from optadvisor.files import strict_json
from optadvisor.guide.answers import Answers
from optadvisor.guide.content import Note
from optadvisor.guide.tree import Guidance, consult


@with_answers
def guide(as_json: Json = False, **said: Any) -> None:
    """Shortlist optimizers from a few answers, without training."""
    answers = Answers(**said)
    guidance = consult(answers)
    if as_json:
        print(strict_json({"answers": answers, **guidance.model_dump()}))
    elif not guidance.in_scope:
        print_wrapped(guidance.remedies[0].cited)
    else:
        print(f"Start with {card(guidance.shortlist[0]).name}.")
        print_shortlist("Shortlist, best first", guidance)
        print_notes("Also", guidance.remedies)
        print_notes("Sanity checks", guidance.sanity_checks)
        print_next_step("These are rules of thumb. To measure them", answers.as_command())


def print_wrapped(text: str, lead: str = "") -> None:
    width = min(max(shutil.get_terminal_size().columns, 40), 100)
    print(textwrap.fill(text, width, initial_indent=lead, subsequent_indent=" " * len(lead)))


def print_shortlist(heading: str, guidance: Guidance) -> None:
    print(f"\n{heading}:")
    for place, name in enumerate(guidance.shortlist, 1):
        said = [reason.cited for reason in guidance.reasons if reason.optimizer == name]
        print_wrapped(
            " ".join([f"{card(name).name}:", *said, guidance.cautions.get(name, "")]), f"{place:3}. "
        )


def print_notes(heading: str, notes: Sequence[Note]) -> None:
    if notes:
        print(f"\n{heading}:")
    for note in notes:
        print_wrapped(note.cited, "  - ")


def print_next_step(invitation: str, command: str) -> None:
    print(f"\n{invitation}, with your script or model file for train.py:\n  {command}")
