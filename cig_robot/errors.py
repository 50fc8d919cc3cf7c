"""Errors that the command line reports in a line or two, without a traceback."""

import difflib
import signal
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """A run cannot go on. Its last checkpoint is intact."""


class Stopped(KeyboardInterrupt):
    """A signal ended a run early. It was saved first."""

    def __init__(self, message: str, signal_number: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def nearest(word: str, choices: Iterable[str], likeness: float = 0.6) -> str | None:
    """A sentence that offers the nearest choice, if one is near. Capitals make no difference."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=likeness)
    return f"Did you mean '{by_lower_case[matches[0]]}'?" if matches else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them when none is near."""
    choices = list(choices)
    return nearest(word, choices) or f"Choose from: {', '.join(choices)}."
