"""Over simulated races, each sentence and each cell says what the stored trials say."""

import re

import pytest

from optadvisor.report.advice import Advice
from optadvisor.report.tables import forecast_table, probe_tables
from tests.report import worlds
from tests.report.claims import CLAIMS, in_users_sign, shows, trained

SEEDS = range(28)


@pytest.fixture(scope="module")
def races():
    return [worlds.race(seed) for seed in SEEDS]


def sentences(advice):
    """Each with the option that it is about."""
    best, smallest, fastest = advice.options
    subjects = {"Smallest change": smallest, "Fastest": fastest, "Best rival": advice.challenger}
    cited = {reason.cited for reason in advice.guide.reasons}
    texts = [
        advice.headline,
        advice.confidence,
        *advice.alternatives,
        advice.surer,
        *advice.reasons,
        *advice.limits,
    ]
    for text in filter(None, texts):
        if text not in cited:
            for sentence in re.split(r"(?<=\.) (?=[A-Z\d])", text):
                yield sentence, subjects.get(re.split(r":| \(", text)[0], best)


def test_every_sentence_is_of_a_known_kind_and_its_claim_holds(races):
    used = set()
    for seed, race in zip(SEEDS, races, strict=True):
        for sentence, option in sentences(race.advice):
            found = [(check, match) for pattern, check in CLAIMS if (match := pattern.fullmatch(sentence))]
            assert found, f"Seed {seed}: nothing checks {sentence!r}"
            check, match = found[0]
            try:
                check(race, option, *match.groups())
            except AssertionError as error:
                raise AssertionError(f"Seed {seed}: {sentence!r} is untrue") from error
            used.add(check)
    assert len(used) >= 0.8 * len(CLAIMS), [check.__name__ for _, check in CLAIMS if check not in used]
    assert {race.advice.verdict for race in races} == {"switch", "keep", "unmeasured"}


def test_what_matters_is_never_left_unsaid(races):
    for race in races:
        advice, forecast = race.advice, race.advice.forecast
        assert set(advice.profile.notes) <= set(advice.limits)
        assert advice.surer or advice.verdict != "unmeasured"
        if forecast and forecast.chance_better_at_equal_time < 0.5 < forecast.chance_better:
            assert "At equal time it would lose" in advice.confidence
        for option in advice.options[1:]:
            title = option.id.replace("-", " ").capitalize()
            differs = forecast is not None and not (option.same_as or option.is_baseline)
            if option.recommendation == advice.recommendation and option.id == "fastest" and differs:
                differs = option.forecast.equal_time_steps <= 0.95 * advice.steps
            assert differs == any(said.startswith(title) for said in advice.alternatives)
        text = str(advice)
        assert "AUC" not in text.partition("\nMeasured in")[0] and ("AUC" in text) == ("(not ROC)" in text)
        assert "Rosenbrock" not in text or advice.tie.used_rosenbrock


def test_each_measured_row_is_one_trial_of_its_tables_length(races):
    for race in races:
        for table in probe_tables(race.advice):
            steps, data = re.search(r"([\d,]+) steps(?: on ([\d.]+)%)?", table.title).groups()
            for row in (row for row in table.rows if row.candidate.status == "ok"):
                assert any(
                    shows(steps, seen.trial.steps)
                    and shows(data or "100", 100 * seen.trial.data_fraction)
                    and shows(row.cells["lr"].rstrip("*"), seen.settings.lr)
                    and shows(row.cells["score"], in_users_sign(race, seen.score))
                    and shows(row.cells["auc"], sum(seen.outcome.losses))
                    for seen in trained(race, row.candidate.optimizer)
                ), (table.title, row.cells)
                assert ("other perplexity" in row.cells) == race.advice.profile.maximize


def test_the_forecast_table_agrees_with_the_first_lines(races):
    for advice in (race.advice for race in races if race.advice.forecast):
        rows = [row.cells for row in forecast_table(advice).rows]
        recommended = rows[-1 if advice.options[0].is_baseline else 0]
        assert (
            f"lr {recommended['lr']}" in advice.headline
            or f"to {recommended['lr']}" in advice.headline
            or (advice.recommendation.lr == advice.baseline.settings.lr)
        )
        for cells in (recommended, rows[-1]):
            assert f"{cells['forecast']} ({cells['range']})" in advice.confidence


def test_a_stored_result_reads_as_it_did(races):
    for race in races:
        assert str(Advice.model_validate_json(race.advice.model_dump_json())) == str(race.advice)
