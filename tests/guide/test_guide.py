from typing import get_args

import pytest

from optadvisor.evidence.behavior import Behavior
from optadvisor.guide.answers import Answers
from optadvisor.guide.content import content
from optadvisor.guide.tree import consult, questions


@pytest.mark.parametrize(
    ("flags", "shortlist"),
    [
        ("", "adamw"),
        ("--regime minibatch", "adamw"),
        ("--regime large-batch", "lamb lars"),
        ("--regime SPARSE", "adagrad adamw"),
        ("--tuning none", "adagrad rmsprop yogi rprop"),
        ("--tuning some", "adamw"),
        ("--tuning ample", "adamw"),
        ("--unstable", "radam adabound adamod pid"),
        ("--tradeoff", "qhadam"),
        ("--last-points", "adamw-nag swats nag"),
        ("--fine-tuning", "adamw"),
        ("--no-gradients --unstable --regime sparse", ""),
    ],
)
def test_one_answer_lists_what_the_survey_names_for_it(cli, flags, shortlist):
    found = cli("guide", *flags.split(), "--json").json
    assert found["shortlist"] == shortlist.split()
    assert [reason["optimizer"] for reason in found["reasons"]] == found["shortlist"]
    assert all(reason["section"].startswith("4.8") for reason in found["reasons"])
    assert found["in_scope"] == bool(shortlist)


def test_answers_combine_and_agreement_leads():
    guidance = consult(Answers(regime="sparse", tuning="none", unstable=True))
    assert guidance.shortlist[:2] == ("adagrad", "radam")
    assert len(guidance.shortlist) == 9
    assert guidance.shortlist[-1] == "rprop"
    assert "full batches" in guidance.cautions["rprop"]


def test_answers_weigh_the_tie_breakers():
    assert consult(Answers()).weights == {"auc": 1, "behavior": 1, "robustness": 1, "cost": 1}
    assert consult(Answers(tuning="none")).weights["robustness"] > 1
    assert consult(Answers(unstable=True)).weights["behavior"] > 1


def test_the_text_offers_the_remedies_or_says_out_of_scope(cli):
    unstable = " ".join(cli("guide", "--unstable").out.split())
    assert all(words in unstable for words in ("Start with RAdam", "Add a warm-up", "late SGD phase"))
    ended = cli("guide", "--no-gradients")
    assert ended.code == 0
    assert "out of scope" in ended.out
    assert "Adam" not in ended.out


def test_every_choice_of_every_question_is_a_flag(cli):
    assert {question.field for question in questions()} == set(Answers.model_fields)
    for question in questions():
        assert question.choices[-1].value is None
        for choice in question.choices:
            answers = Answers(unstable=True).with_answer(question.field, choice.value)
            assert cli("guide", *answers.as_flags(), "--json").json["answers"] == answers.model_dump()


def test_every_behaviour_has_a_remedy():
    assert set(content().treatments) >= set(get_args(Behavior))


def test_a_wrong_answer_lists_the_choices(cli):
    ended = cli("guide", "--regime", "huge")
    assert ended.code == 2
    assert "large-batch" in ended.err


def test_the_guide_imports_nothing_heavy(modules_imported_by):
    assert not modules_imported_by("guide") & {"torch", "numpy", "polars"}
