"""The optimizers, as `torch.optim.Optimizer` classes. This package imports only torch."""

from optadvisor.optim.rules.adam import Adam, AdamW
from optadvisor.optim.rules.adaptive import AdaGrad
from optadvisor.optim.rules.layerwise import LAMB
from optadvisor.optim.rules.momentum import NAG, SGD
from optadvisor.optim.rules.muon import Muon
from optadvisor.optim.rules.schedule_free import ScheduleFreeAdamW
from optadvisor.optim.rules.soap import SOAP

__all__ = ["LAMB", "NAG", "SGD", "SOAP", "AdaGrad", "Adam", "AdamW", "Muon", "ScheduleFreeAdamW"]
