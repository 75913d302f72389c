import polars as pl


def in_polars(table):
    """Polars' own conversion needs PyArrow."""
    return pl.DataFrame(
        {
            name: [getattr(v, "to_pydatetime", lambda v=v: v)() for v in table[name]]
            for name in table
        }
    )
