"""Jobs for workers to run."""

import os
import signal
import time

from optadvisor.errors import InputError

IMPORTED_BY, MEMORY = os.getpid(), []


def answer(slot):
    print("✓ this must not reach the parent's pipe")
    return 42


def device(slot, folder):
    """Once two workers have come here, so that a quick one cannot take both jobs."""
    (folder / str(os.getpid())).touch()
    for _ in range(600):
        if len(list(folder.iterdir())) > 1:
            break
        time.sleep(0.1)
    return slot.device


def crash(slot):
    os.kill(os.getpid(), signal.SIGSEGV)


def hang(slot):
    time.sleep(600)


def refuse(slot):
    raise InputError("The input is at fault.")


def remember(slot):
    MEMORY.append(1)
    return os.getpid()


def remember_with_a_file(slot):
    MEMORY.append(os.open(__file__, os.O_RDONLY))
    return os.getpid()


def recall(slot):
    return {"pid": os.getpid(), "imported by": IMPORTED_BY, "remembers": bool(MEMORY)}


def retire(slot):
    slot.retire()
    return os.getpid()


def first_gpu(slot):
    """As CUDA does, a process keeps the GPU that it saw first."""
    MEMORY.append(os.environ["CUDA_VISIBLE_DEVICES"])
    time.sleep(0.2)
    return os.getpid(), MEMORY[0], MEMORY[-1]
