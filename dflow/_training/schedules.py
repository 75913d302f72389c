"""Released pickles look for the built-in schedules here."""

from dflow._running.updates.schedules import Decay, StepDecay, Warmup

__all__ = ["Decay", "StepDecay", "Warmup"]
