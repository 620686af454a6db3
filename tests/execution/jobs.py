"""Jobs for workers to run."""

import os
import signal
import time

from optadvisor.errors import InputError


def answer(slot):
    print("this must not reach the parent's pipe")
    return 42


def device(slot):
    return slot.device


def crash(slot):
    os.kill(os.getpid(), signal.SIGSEGV)


def hang(slot):
    time.sleep(600)


def refuse(slot):
    raise InputError("The input is at fault.")
