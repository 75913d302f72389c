"""What each layer ran on."""

from typing import NamedTuple

from dflow._base.text import align


class Execution(NamedTuple):
    """One kind of work that a layer did. `seconds` is summed over the `calls`."""

    layer: str
    primitive: str
    implementation: str
    layout: str
    calls: int
    seconds: float


class Explanation(tuple[Execution, ...]):
    """A record for each kind of work that each layer did, which prints as a table.

    Its fields are `layer`, `primitive`, `implementation`, `layout`, `calls` and `seconds`.

    >>> net = d.scope().compile(d.init(pipe(d.vector(3), d.dense(2))))
    >>> "dense" in [each.layer for each in net.explain(np.ones((4, 3)))]
    True
    """

    __slots__ = ()

    def __repr__(self) -> str:
        header = (*Execution._fields[:5], "microseconds")
        rows = [(*each[:4], str(each.calls), f"{each.seconds * 1e6:,.1f}") for each in self]
        return "\n".join(align([header, *rows], numbers=2))
