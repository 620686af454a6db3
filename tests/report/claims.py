"""Every kind of sentence that a result may hold, with the check of its claim against the race's own trials.

A check gets the race, the option that the sentence is about, and the sentence's figures as they were printed.
"""

import math
import re
from decimal import Decimal
from statistics import fmean

import pytest

from tests.report.worlds import COSTS, NOTE, UNTRAINED

CLAIMS = []
PARTS = {
    "N": r"(-?\d[\d,]*(?:\.\d+)?(?:e-?\d+)?)",
    "NAME": r"((?:[Yy]our (?:retuned )?)?[A-Z][\w-]*(?: [A-Z]\w*)?(?: now)?)",
    "ODDS": r"((?:over |under )?\d+)%",
    "TIME": r"(\d+ (?:s|min|h|days))",
}
TITLE = r"(?:Smallest change|Fastest \(the best at equal time\)|Best rival)"
RANGE = r"N \(N to N\)"
SETTINGS = r"NAME, lr N(?:, weight decay N)?(?:, .+?)??"
SECONDS = {"s": 1, "min": 60, "h": 3_600, "days": 86_400}


def claim(pattern):
    def register(check):
        CLAIMS.append(
            (re.compile(re.sub(r"\b(N|NAME|ODDS|TIME)\b", lambda part: PARTS[part[1]], pattern)), check)
        )
        return check

    return register


def shows(text, value):
    """Whether `text` is `value`, rounded at the last digit that it shows or the second that matters."""
    printed = Decimal(text.replace(",", ""))
    unit = max(10.0 ** printed.as_tuple().exponent, 10.0 ** (printed.adjusted() - 1) * (printed % 10 == 0))
    return abs(float(printed) - value) <= 0.5001 * unit


def shows_odds(text, chance):
    return {"over 99": chance > 0.99, "under 1": chance < 0.01}.get(text) or shows(text, 100 * chance)


def shows_time(text, seconds):
    count, unit = text.split()
    return abs(int(count) - max(seconds, 1) / SECONDS[unit]) <= 0.51


def shows_range(texts, interval):
    return all(map(shows, texts, (interval.score, interval.low, interval.high)))


def named(race, name):
    entries = (*race.advice.candidates, race.advice.baseline)
    return next(entry for entry in entries if entry.name.lower() == re.sub("retuned | now", "", name.lower()))


def trained(race, optimizer=None):
    return [seen for seen in race.trials if seen.trial.steps and optimizer in (None, seen.optimizer)]


def in_users_sign(race, score):
    return -score if race.advice.profile.maximize else score


def areas(race, optimizer):
    """The AUC of its best probe of each length."""
    probes = sorted(trained(race, optimizer), key=lambda seen: -seen.score)
    return {seen.fidelity: sum(seen.outcome.losses) for seen in probes if seen.purpose == "search"}


def true_cost(option):
    return COSTS.get(option.recommendation.optimizer, 1)


def interval_of(option):
    return option.forecast.at_equal_time if option.id == "fastest" else option.forecast


def are_its_settings(option, name, lr, decay):
    settings = option.recommendation
    return name == settings.name and shows(lr, settings.lr) and shows(decay or "0", settings.weight_decay)


@claim(
    rf"(Switch to|Use|Keep|Keep the default:|Nothing is proven yet, so stay with|Best guess, not \w+:) {SETTINGS}\."
)
def the_headline(race, option, opening, *settings):
    advice = race.advice
    openings = {
        "switch": ("Use", "Switch to"),
        "keep": ("Keep the default:", "Keep"),
        "unmeasured": ("Best guess", "Nothing is proven"),
    }
    assert opening.startswith(openings[advice.verdict][advice.profile.current is not None])
    assert are_its_settings(option, *settings)
    if advice.verdict == "switch":
        assert trained(race, option.recommendation.optimizer) and trained(race, advice.baseline.optimizer)


@claim(rf"(?:{TITLE}: keep NAME, but )?((?:[Rr]aise|[Ll]ower) .+ from .+)\.")
def a_change_of_rate(race, option, name, changes):
    old, new = race.advice.baseline.settings, option.recommendation
    assert (old.optimizer, old.schedule) == (new.optimizer, new.schedule) and name in (None, new.name)
    said = re.findall(
        rf"(?:(raise|lower) )?(?:its|your [\w ]+'s) (rate|weight decay) from {PARTS['N']} to {PARTS['N']}",
        changes.lower(),
    )
    pairs = {"rate": (old.lr, new.lr), "weight decay": (old.weight_decay, new.weight_decay)}
    assert [what for _, what, *_ in said] == [what for what, (then, now) in pairs.items() if then != now]
    for way, what, *figures in said:
        assert all(map(shows, figures, pairs[what]))
        assert ((way or said[0][0]) == "raise") == (pairs[what][1] > pairs[what][0])


@claim(rf"{TITLE}: {SETTINGS}(?:, for N steps, which should take about as long .+)?\.")
def another_option(race, option, name, lr, decay, steps):
    assert are_its_settings(option, name, lr, decay) and trained(race, option.recommendation.optimizer)
    assert steps or option.recommendation != race.advice.recommendation
    if steps:
        assert 1 / 1.5 < int(steps.replace(",", "")) * true_cost(option) / race.advice.steps < 1.5


@claim(
    rf"Forecast [\w -]+?( \(higher is better\))? after your N steps: {RANGE}(?:, against {RANGE} (now|with .+))?\."
)
def the_forecast(race, option, higher, steps, *figures):
    advice, forecast = race.advice, race.advice.forecast
    assert bool(higher) == advice.profile.maximize and shows(steps, advice.profile.steps)
    assert shows_range(figures[:3], forecast) and (figures[-1] is None) == option.is_baseline
    if figures[-1]:
        assert shows_range(figures[3:6], forecast.baseline)
        assert (figures[-1] == "now") == (advice.profile.current is not None)


@claim(rf"Forecast {RANGE}\.")
def an_options_forecast(race, option, *figures):
    assert shows_range(figures, interval_of(option))


@claim(r"Chance that it is better: ODDS(, but a gain that matters is not proven)?\.")
def the_chance(race, option, odds, unproven):
    forecast = option.forecast
    chance = forecast.chance_better_at_equal_time if option.id == "fastest" else forecast.chance_better
    assert shows_odds(odds, chance) and not (unproven and option.is_proven)
    lead = in_users_sign(race, forecast.baseline.score - interval_of(option).score)
    assert lead > 0 or chance < 0.8


@claim(r"It is about as good, and you asked for (\w+): .+\.")
def a_merit(race, option, priority):
    assert race.advice.merit and priority == race.advice.request.priority


@claim(rf"At equal time it would lose: .+ it should make about N steps, for a forecast of {RANGE}\.")
def losing_at_equal_time(race, option, steps, *figures):
    assert 1 / 1.5 < int(steps.replace(",", "")) * true_cost(option) / race.advice.steps < 1.5
    assert (
        shows_range(figures, option.forecast.at_equal_time)
        and option.forecast.chance_better_at_equal_time < 0.5
    )


@claim(
    r"It should reach .+ result in a run of about N% of the steps(?:, (or|but in) TIME in place of TIME)?\."
)
def the_saving(race, option, share, word, ours, theirs):
    assert shows(share, 100 * option.forecast.share_of_steps) and option.forecast.chance_better > 0.5
    if word:
        whole, cost = 0.5 * race.advice.steps, option.forecast.share_of_steps * option.step_cost
        assert shows_time(theirs, whole) and shows_time(ours, cost * whole) and (word == "or") == (cost < 1)


@claim(r"Each step (takes|should take) (?:about|N times) as long(?:, so .+ about TIME in place of TIME)?\.")
def the_step_time(race, option, verb, times, ours, theirs):
    is_timed = all(trained(race, one.optimizer) for one in (option.recommendation, race.advice.baseline))
    assert (verb == "takes") == is_timed
    assert not is_timed or shows(times or "1.0", true_cost(option))
    if ours and is_timed:
        whole = 0.5 * race.advice.steps
        assert shows_time(theirs, whole) and shows_time(ours, true_cost(option) * whole)


@claim(
    r"Nothing that was tried is sure enough to beat it: .+ chance of ODDS or more of gaining at least N%\."
)
def why_it_stands(race, option, odds, gain):
    advice = race.advice
    assert advice.verdict == "keep" and trained(race, advice.baseline.optimizer)
    assert shows_odds(odds, advice.chance_needed) and shows(gain, 100 * advice.gain_needed)


@claim(r"No trial run .+")
def no_probes(race, option):
    assert not any(seen.outcome.status == "ok" for seen in trained(race))


@claim(r"The guess rests on other models alone, .+")
def a_blind_guess(race, option):
    assert race.advice.forecast is None and option.recommendation.probed is None


@claim(r"The trial runs, of at most N steps, were too \w+ or too \w+ to prove it either way\.")
def too_short(race, option, steps):
    assert race.advice.verdict == "unmeasured" and shows(steps, max(seen.trial.steps for seen in race.trials))


@claim(r"Nothing learned: no trial run ended clearly better than the untrained model\.")
def nothing_learned(race, option):
    assert min(seen.outcome.held_out_loss or UNTRAINED for seen in trained(race)) > 0.99 * UNTRAINED


@claim(r"A larger budget .+ takes (.+)\.|On other models, (.+)\.")
def the_budgets(race, option, *lists):
    advice, said = race.advice, next(filter(None, lists))
    spent = sum(seen.outcome.steps for seen in race.trials) / advice.steps
    assert all(shows(runs, spent) for runs in re.findall(r"([\d.]+)x \(as here", said))
    larger = re.findall(r"([\d.]+)x(?! \(as here)", said)
    prospects = [next(one for one in advice.outlook if shows(runs, one.runs)) for runs in larger]
    times = re.findall(rf"about {PARTS['TIME']}", said)
    assert prospects and all(one.runs > advice.request.budget.runs for one in prospects)
    assert all(shows_time(time, one.seconds) for time, one in zip(times, prospects, strict=True))
    for odds, one in zip(re.findall(rf"(?<!here)\) found {PARTS['ODDS']}", said), prospects, strict=False):
        assert shows_odds(odds, one.gains_found)


@claim(r"The forecast comes from N trial runs? \(probes\) .+")
def the_probes(race, option, count):
    assert int(count) == len(trained(race))


@claim(r"Of the (?:alternatives|N optimizers) that were tried, NAME (has the best forecast|comes first).*")
def the_leader(race, option, count, name, how):
    assert not count or int(count) == len({seen.optimizer for seen in trained(race)})
    rivals = [one for one in race.advice.candidates if one.forecast and one != race.advice.baseline]
    best = min(in_users_sign(race, one.forecast.score) for one in rivals)
    assert (in_users_sign(race, named(race, name).forecast.score) == best) == (how != "comes first")


@claim(r"(.+) are too close for the forecast to tell apart\.")
def a_tie(race, option, names):
    tied = [named(race, name) for name in re.split(", | and ", names)]
    assert len({one.optimizer for one in tied}) == len(tied) > 1
    assert max(one.forecast.low for one in tied) <= min(one.forecast.high for one in tied)


@claim(r"Of the .+ that were tried, NAME came first before the runs at full length\.")
def first_until_tried(race, option, name):
    assert named(race, name) == race.advice.candidates[0]
    assert any(seen.trial.steps == race.advice.steps for seen in trained(race, named(race, name).optimizer))


@claim(r"NAME comes first (by a hair|because .+|on a test problem's ranks.+)\.")
def what_broke_the_tie(race, option, name, why):
    tie, winner = race.advice.tie, named(race, name)
    other = next(one for one in race.advice.candidates if one.optimizer == tie.best_forecast)
    assert winner.optimizer == tie.among[0] and tie.used_rosenbrock == ("test problem" in why)
    if "already use" in why:
        assert winner.optimizer == race.advice.baseline.optimizer
    if " than " in why:
        assert named(race, re.split(" than (?:with )?", why)[1]).optimizer == other.optimizer
    if "cost less" in why:
        assert winner.step_cost < other.step_cost
    if "falls sooner" in why:
        ours, theirs = (areas(race, one.optimizer) for one in (winner, other))
        assert any(ours[length] < theirs[length] for length in ours.keys() & theirs.keys())


@claim(r"On Rosenbrock's valley .+")
def the_test_problem(race, option):
    assert race.advice.tie.used_rosenbrock


@claim(r"With NAME, rates from N to N should do about as well\.")
def safe_rates(race, option, name, low, high):
    entry = named(race, name)
    assert float(low) <= entry.settings.lr * 1.05 and entry.settings.lr <= float(high) * 1.05
    assert len({seen.settings.lr for seen in trained(race, entry.optimizer)}) > 1


@claim(r"To see overfitting, NAME was probed for N% of the steps on N% of the data.*")
def a_scale_model(race, option, name, steps, data):
    lengths = {seen.fidelity for seen in trained(race, named(race, name).optimizer)}
    assert any(
        shows(steps, 100 * at.steps / race.advice.steps) and shows(data, 100 * at.data_fraction)
        for at in lengths
    )


@claim(r"NAME's best probe of N steps had lr N\.")
def the_best_probe(race, option, name, steps, lr):
    entry = named(race, name)
    alike = [
        s for s in trained(race, entry.optimizer) if shows(steps, s.trial.steps) and s.purpose == "search"
    ]
    alike = [seen for seen in alike if seen.trial.data_fraction == entry.probed.data_fraction]
    assert shows(lr, min(alike, key=lambda seen: seen.score).settings.lr)


@claim(r"Its N for your run is estimated from all the probes.*")
def the_carried_rate(race, option, lr):
    assert any(one.settings and shows(lr, one.settings.lr) for one in race.advice.candidates)


def pairs(race):
    """The last runs on fresh seeds of the optimizer that the result names, and the baseline's."""
    if verified := [seen for seen in race.trials if seen.purpose == "verify"]:
        theirs = [seen for seen in verified if seen.settings == race.advice.baseline.settings]
        ours = [seen for seen in verified if seen not in theirs]
    else:
        theirs = [seen for seen in race.trials if seen.purpose == "baseline"]
        ours = [
            seen for seen in trained(race, race.advice.confirmation.optimizer) if seen.purpose == "confirm"
        ]
        ours = [
            seen for seen in ours if (seen.settings, seen.fidelity) == (ours[-1].settings, ours[-1].fidelity)
        ]
    by_seed = {seen.trial.seed: seen for seen in theirs}
    return ours, [by_seed[seen.trial.seed] for seen in ours]


@claim(
    r"(?:Verified at full length|Tried again for N steps)(?: with N% of the data)? on N fresh seeds?, "
    r"NAME at lr N(?: and weight decay \S+)? "
    r"(?:ended at [\w -]+? N|diverged), (?:against N for .+|and .+ diverged(?: too)?)\."
)
def fresh_seeds(race, option, steps, data, count, name, lr, *means):
    (ours, theirs), steps = pairs(race), steps or str(race.advice.steps)
    assert named(race, name).optimizer == ours[0].optimizer and shows(lr, ours[0].settings.lr)
    assert not {seen.trial.seed for seen in ours} & {
        s.trial.seed for s in race.trials if s.purpose == "search"
    }
    for side, said in zip((ours, theirs), means, strict=True):
        mean, trial = fmean(seen.score for seen in side), side[0].trial
        assert shows(said, in_users_sign(race, mean)) if said else mean == math.inf
        assert (
            len(side) == int(count)
            and shows(steps, trial.steps)
            and shows(data or "100", 100 * trial.data_fraction)
        )


@claim(r"Its (\w+) was N, against N\.")
def another_score(race, option, label, *means):
    for side, said in zip(pairs(race), means, strict=True):
        assert shows(said, fmean(seen.outcome.other_scores[label] for seen in side))


@claim(r"It was ahead on N of the N seeds\.")
def the_wins(race, option, wins, count):
    ahead = [ours.score < theirs.score for ours, theirs in zip(*pairs(race), strict=True)]
    assert (int(wins), int(count)) == (sum(ahead), len(ahead))


@claim(
    rf"Your answers to the guide's questions point(?:ed)? to NAME(?: too|, whose forecast is {RANGE}|, but (.+))\."
)
def the_guide(race, option, name, score, low, high, why):
    entry = named(race, name)
    assert entry.optimizer in race.advice.guide.shortlist and why in (None, entry.note)
    assert not score or shows_range((score, low, high), entry.forecast)


@claim(r"NAME diverged in a probe of N steps at lr N\.")
def the_baseline_diverged(race, option, name, steps, lr):
    lost = [
        seen for seen in trained(race, race.advice.baseline.optimizer) if seen.outcome.status == "diverged"
    ]
    assert any(shows(steps, seen.trial.steps) and shows(lr, seen.settings.lr) for seen in lost)


@claim(r"Your run looks set to overfit.+")
def overfits(race, option):
    assert race.advice.overfits and race.advice.steps > race.advice.profile.steps_per_epoch


@claim(r"More probes would hardly have changed the answer\.")
def settled(race, option):
    rival = race.advice.challenger or race.advice.options[0]
    assert race.advice.settled and abs(rival.forecast.chance_better - 0.5) > 0.2


@claim(r"The longest probe ran (?:N of|all) your N steps\.")
def the_longest_probe(race, option, longest, steps):
    assert shows(steps, race.advice.steps) and shows(
        longest or steps, max(seen.trial.steps for seen in race.trials)
    )


@claim(r"In probes of N steps, NAME did best at the (highest|lowest) rate tried.+")
def an_edge(race, option, steps, name, edge):
    entry = named(race, name)
    plotted = [pytest.approx(point) for point in entry.rates]
    line = [
        s for s in trained(race, entry.optimizer) if s.purpose == "search" and shows(steps, s.trial.steps)
    ]
    line = [
        s for s in line if s.score == math.inf or (s.settings.lr, in_users_sign(race, s.score)) in plotted
    ]
    rates = [seen.settings.lr for seen in line]
    assert len(rates) > 1
    assert min(line, key=lambda seen: seen.score).settings.lr == (max if edge == "highest" else min)(rates)


@claim(r"The probes did not pin down the best rate for NAME, .+")
def one_rate(race, option, name):
    assert len(named(race, name).rates) < 2


@claim(r"The probes could not tell whether your run will overfit\.")
def overfitting_unseen(race, option):
    assert race.advice.overfits is None and all(seen.trial.steps < race.advice.steps for seen in race.trials)


@claim(r"(Not tried|Failed|Diverged in every probe|Too large for \d+ MB): (.+)\.")
def left_out(race, option, kind, causes):
    for name in re.split(", | and |; ", re.sub(r" \(.*?\)", "", causes)):
        entry = named(race, name)
        ended = {seen.outcome.status for seen in trained(race, entry.optimizer)}
        if kind.startswith("Too large"):
            assert entry.peak_bytes > race.advice.request.memory
        else:
            assert (
                ended
                == {"Not tried": set(), "Failed": {"failed"}, "Diverged in every probe": {"diverged"}}[kind]
            )


@claim(re.escape(NOTE))
def a_note(race, option):
    assert race.advice.profile.notes


@claim(r"NAME updates the hidden matrices, and AdamW the .+|(?:It|NAME) is built with (.+)\.")
def the_fine_print(race, option, name, _, arguments):
    settings = option.recommendation
    assert not name or [group["use_muon"] for group in settings.groups] == [True, False]
    for argument, value in re.findall(r"(\w+)=(\(.*?\)|[^\s,]+)", arguments or ""):
        assert repr(settings.hyperparameters[argument]).strip("[]()") == value.strip("()")


@claim(
    r"A larger budget .+ would make it surer\.|Check the data .+|Probes were scored on your val_dataloader\.|"
    r"Your loop must .+|Use batches of 64\.|Call optimizer.+|The last step leaves .+"
)
def a_remedy_or_a_fixed_fact(race, option):
    assert race.advice.profile.held_out == "given" and race.advice.profile.batch_size == 64
