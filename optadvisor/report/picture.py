"""The forecast as a picture: a bar for each option's interval, against the baseline's."""

from dataclasses import dataclass

from optadvisor.report.options import Offer, offers
from optadvisor.report.plots import colours
from optadvisor.report.scores import digits
from optadvisor.report.tables import label
from optadvisor.verdict.result import Findings, Interval
from optadvisor.wording import capital, chance, figure

LOG_FROM = 10  # the ratio of the highest score to the lowest from which the axis is logarithmic


@dataclass(frozen=True)
class Bar:
    label: str
    interval: Interval
    score: str
    chance_better: str  # empty for the baseline
    offer: Offer | None  # none for the baseline
    colour: int | None  # its optimizer's place in the palette, as in the plots


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    bars: list[Bar]  # the baseline last
    digits: int

    @property
    def ends(self) -> tuple[float, float]:
        return min(bar.interval.low for bar in self.bars), max(bar.interval.high for bar in self.bars)

    @property
    def is_log(self) -> bool:
        low, high = self.ends
        return low > 0 and high > LOG_FROM * low


def forecast_picture(findings: Findings) -> Picture | None:
    if findings.forecast is None:
        return None
    shown, theirs, places = digits(findings), findings.forecast.baseline, colours(findings)
    bars = [
        Bar(
            f"{offer.title}: {offer.option.recommendation.name}",
            offer.interval,
            figure(offer.interval.score, shown),
            "" if offer.chance_better is None else chance(offer.chance_better),
            offer,
            places.get(offer.option.recommendation.name) or 0,
        )
        for offer in offers(findings)
        if offer.interval
    ]
    name = label(findings.baseline, findings)
    bars.append(Bar(capital(name), theirs, figure(theirs.score, shown), "", None, None))
    better = "Higher" if findings.profile.maximize else "Lower"
    return Picture(
        f"Forecast {findings.score_name} at the end of your run",
        f"{better} is better. Four runs in five should end within the bar.",
        bars,
        shown,
    )
