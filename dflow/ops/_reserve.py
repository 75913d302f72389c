"""What a forward pass keeps for its backward ones."""

from typing import Any, NoReturn

from dflow._base import checks
from dflow._base.errors import OptionError
from dflow._jvm import bridge
from dflow._running.scope import Scope
from dflow.ops._calling import need_scope


class ReserveSpace:
    """What `cudnn_rnn` keeps for any number of backward passes. Dropping it frees its memory.

    It serves only the forward pass's own `[time, batch, width]` input, state and options.

    >>> x, h = np.ones((5, 2, 3), np.float32), np.zeros((1, 2, 4), np.float32)
    >>> params = np.ones(d.ops.cudnn_rnn_params_size(1, 4, 3), np.float32)
    >>> reserve = d.ops.cudnn_rnn(x, h, h, params, [5, 2]).reserve_space
    >>> before = d.memory()
    >>> reserve.close()
    >>> d.memory() < before
    True
    """

    @checks.public
    def __init__(self, handle: Any, scope: Scope, owns_scope: bool) -> None:
        self._handle = handle
        self._scope = scope  # A scope closes itself when nothing refers to it.
        self._close = scope.close if owns_scope else bridge.closer(self, handle)

    def close(self) -> None:
        """Frees the memory now. Twice is harmless."""
        self._close()

    def __reduce__(self) -> NoReturn:
        raise OptionError("A reserve_space cannot be copied or pickled.")

    def __repr__(self) -> str:
        return f"ReserveSpace in {self._scope!r}"


def read_reserve(given: object, scope: Scope | None) -> Any:
    """Java's handle of a reserve, which must belong to the scope if there is one."""
    fix = "Pass the one that cudnn_rnn gave with is_training=True."
    reserve = checks.instance("reserve_space", given, ReserveSpace, fix)
    if scope is not None and need_scope(scope) is not reserve._scope:
        raise OptionError(
            "reserve_space was made in another scope. Give both passes the same scope, or leave "
            "scope out here."
        )
    return reserve._handle
