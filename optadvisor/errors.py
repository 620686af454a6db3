"""The errors that reach a user as a message instead of a traceback."""


class AdvisorError(Exception):
    """The work could not be done, through no fault of the input. Commands exit with 1."""


class InputError(AdvisorError):
    """The input is at fault. The message names the cause and the remedy. Commands exit with 2."""


class Stopped(AdvisorError):
    """The work was ended early on request, or because its time ran out."""
