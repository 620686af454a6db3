"""The optimizers, as `torch.optim.Optimizer` classes. This package imports only torch."""

from optadvisor.optim.restarts import SGDR
from optadvisor.optim.rules.adam import (
    Adam,
    AdaMax,
    AdamW,
    AdEMAMix,
    AMSGrad,
    DiffGrad,
    NAdam,
    QHAdam,
    RAdam,
    Yogi,
)
from optadvisor.optim.rules.adaptive import MADGRAD, AdaDelta, AdaGrad, RMSprop
from optadvisor.optim.rules.bounded import AdaBound, AdaMod
from optadvisor.optim.rules.layerwise import LAMB, LARS, Adafactor, NovoGrad
from optadvisor.optim.rules.momentum import ASGD, NAG, PID, QHM, SGD, SGDW, AggMo
from optadvisor.optim.rules.muon import Muon
from optadvisor.optim.rules.prodigy import Prodigy
from optadvisor.optim.rules.projected import SGDP, AdamP
from optadvisor.optim.rules.schedule_free import ScheduleFreeAdamW
from optadvisor.optim.rules.sign import Lion, Rprop
from optadvisor.optim.rules.soap import SOAP
from optadvisor.optim.rules.switching import SWATS, AdamWToNAG

__all__ = [
    "ASGD",
    "LAMB",
    "LARS",
    "MADGRAD",
    "NAG",
    "PID",
    "QHM",
    "SGD",
    "SGDP",
    "SGDR",
    "SGDW",
    "SOAP",
    "SWATS",
    "AMSGrad",
    "AdEMAMix",
    "AdaBound",
    "AdaDelta",
    "AdaGrad",
    "AdaMax",
    "AdaMod",
    "Adafactor",
    "Adam",
    "AdamP",
    "AdamW",
    "AdamWToNAG",
    "AggMo",
    "DiffGrad",
    "Lion",
    "Muon",
    "NAdam",
    "NovoGrad",
    "Prodigy",
    "QHAdam",
    "RAdam",
    "RMSprop",
    "Rprop",
    "ScheduleFreeAdamW",
    "Yogi",
]
