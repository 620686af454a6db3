"""Printing a result."""

from optadvisor.advice.result import Advice
from optadvisor.export.summary import plain_text


def print_advice(advice: Advice) -> None:
    print(plain_text(advice))
