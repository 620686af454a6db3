import os
import subprocess
import sys
from pathlib import Path

import pytest

from optadvisor.catalog.cards import Capabilities, all_cards
from optadvisor.terminal.cards import CAPABILITY_NOTES


def test_lists_every_card(cli):
    assert [found["id"] for found in cli("optimizers", "--json").json] == list(all_cards())
    assert set(all_cards()) <= {
        line.split()[0] for line in cli("optimizers").out.splitlines() if line.strip()
    }


def test_shows_a_card_in_any_letter_case(cli):
    assert cli("optimizers", "LAMB", "--json").json["hyperparameters"]["eps"]["default"] == 1e-6
    shown = cli("optimizers", "Muon").out
    assert "optadvisor.optim.Muon" in shown
    assert "cannot be sharded" in shown


def test_every_capability_has_words():
    assert {*CAPABILITY_NOTES, "shardable"} == set(Capabilities.model_fields)


def test_an_unknown_name_gets_the_nearest(cli):
    ended = cli("optimizers", "adamww")
    assert (ended.code, ended.out) == (2, "")
    assert "nearest are: adamw" in ended.err


def test_the_catalogue_does_not_import_torch(modules_imported_by):
    assert "torch" not in modules_imported_by("optimizers")


def test_the_docs_page_matches_the_cards():
    lines = (Path(__file__).parents[2] / "docs" / "optimizers.md").read_text(encoding="utf-8").splitlines()
    for found in all_cards().values():
        cells = [
            f"`{found.id}`",
            f"`{found.class_name}`",
            found.family,
            f"{found.state_size:g}",
            found.decay,
            "yes" if found.capabilities.shardable else "no",
            f"`{found.torch_class}`" if found.torch_class else "–",
        ]
        assert f"| {' | '.join(cells)} |" in lines


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_card_can_be_redirected_to_a_stream_that_lacks_its_characters(encoding):
    command = [sys.executable, "-m", "optadvisor", "optimizers", "adamp"]
    ended = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": encoding}, capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert "AdamP" in ended.stdout.decode(encoding)
