"""How many workers this machine can hold for a workload."""

import psutil

from optadvisor.slot import usable_cores
from optadvisor.targets.profile import Profile

MOST_ON_A_GPU = 4
FILLING_STEP = 3e11  # floating-point operations, from which one worker keeps a GPU busy
STATE_BYTES, CACHE_BYTES = 40, 2**29  # for each parameter, and for the batches


def fitting_workers(profile: Profile, gpus: int) -> int:
    timing = profile.timing
    on_cpu = profile.device == "cpu"
    each = timing.memory_bytes + STATE_BYTES * profile.parameters * on_cpu + CACHE_BYTES
    fitting = min(
        usable_cores() // profile.threads, (psutil.virtual_memory().available + timing.memory_bytes) // each
    )
    if on_cpu:
        return max(1, fitting)
    # Lanes fill a GPU. Without them it waits for Python or for the loader, and another worker uses the gaps.
    is_waiting = profile.work.model < FILLING_STEP or timing.batch_seconds > timing.step_seconds
    sharing = (
        min(MOST_ON_A_GPU, timing.device_room, fitting // gpus) if profile.lanes <= 1 and is_waiting else 1
    )
    return gpus * max(1, sharing)
