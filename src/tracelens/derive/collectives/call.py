"""One call of a collective, while its description is put together."""

import msgspec


class Call(msgspec.Struct, kw_only=True, gc=False):
    """The columns of `collectives`, and what helps to fill them."""

    step: int | None = None
    group: str | None = None
    sequence: str | None = None
    name: str | None = None
    operator: str | None = None
    start_ns: int | None = None
    duration_ns: int | None = None
    transit_ns: int | None = None
    wait_ns: int | None = None
    bytes: int | None = None
    group_size: int | None = None
    peer: int | None = None
    carried_bytes: int | None = None
    # The back end's count of the calls in this group.
    number: int | None = None
    # The size that was passed to HCCL, which for some operators is one rank's share.
    passed_bytes: int | None = None
