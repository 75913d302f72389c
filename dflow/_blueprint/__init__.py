"""Networks as immutable graphs."""
