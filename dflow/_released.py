"""Lets pickles of the first release find the private modules that have moved since."""

import sys

from dflow._data.pipelines import clock, table, timeline, windows

for _module in clock, table, timeline, windows:
    sys.modules[f"dflow._pipelines.{_module.__name__.rpartition('.')[2]}"] = _module
