"""SGDR is a schedule, not an update rule: it goes with any optimizer."""

from torch.optim.lr_scheduler import CosineAnnealingWarmRestarts


class SGDR(CosineAnnealingWarmRestarts):
    """The rate falls along a cosine to `eta_min` over `T_0` steps, then restarts.

    Each cycle is `T_mult` times as long as the last (Loshchilov and Hutter 2017). Step it once an update.
    """
