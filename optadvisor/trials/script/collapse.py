"""For a script that is judged by its own training loss: what that loss would be if the model collapsed."""

import math
from typing import NoReturn

from torch import Tensor, nn

from optadvisor.targets.batches import digest
from optadvisor.targets.script.models import outermost_modules
from optadvisor.targets.soundness import Collapsed
from optadvisor.trials.script.stand_in import weights_of
from optadvisor.trials.script.survey import Survey

COLLAPSED_AFTER = 3  # steps, by when a teacher that follows the model has moved


class CollapseSurvey(Survey):
    """Answers with the loss of one step in which every layer that moves gives a fixed output, or with None."""

    def on_step(self, loss: Tensor) -> None:
        super().on_step(loss)
        if self.steps == 1:
            self._models = nn.ModuleList([self.first.model, *outermost_modules()])
            self._before = self._digests()
        if self.steps == COLLAPSED_AFTER:
            moving = {key for key, now in self._digests().items() if now != self._before.get(key)}
            moving |= {
                id(w) for optimizer in self.seen.hosts for w in weights_of(optimizer) if w.requires_grad
            }
            Collapsed(self._models, moving).__enter__()

    def on_pass(self, loss: Tensor) -> None:
        if self.steps < COLLAPSED_AFTER:
            super().on_pass(loss)
            return
        value = loss.detach().sum().item() * self.first.accumulate
        self.finish(value if math.isfinite(value) else None)

    def on_end(self, error: BaseException | None) -> NoReturn:
        self.finish(None)  # a loss may raise on what it never meets in training

    def _digests(self) -> dict[int, str]:
        weights = (weight for weight in self._models.parameters() if not nn.parameter.is_lazy(weight))
        return {id(weight): digest(weight) for weight in weights if not weight.is_meta}
