"""How a stream pays for its attempts, as the code that makes them sees it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from gateway.core.ledger import Entry
from gateway.core.price import Price


class Quote(NamedTuple):
    """The most that an attempt is expected to use."""

    price: Price
    input_tokens: int
    output_tokens: int
    is_open_ended: bool  # the request sets no limit, so `output_tokens` is the model's


class Reservation(NamedTuple):
    max_tokens: int | None  # the limit that an open-ended attempt must be sent, if any
    release: Callable[[], None]


class Tab(Protocol):
    @property
    def has_budget(self) -> bool: ...

    def price(self, provider: str, model: str, input_tokens: int) -> Price | None:
        """Some models charge more for every token of a long request."""

    async def reserve(self, quote: Quote) -> Reservation:
        """Raises `budget_exceeded`."""

    def charge(self, entry: Entry) -> None: ...


class Payer(NamedTuple):
    """Whom a stream is for."""

    tab: Tab | None = None  # None unless the gateway counts cost
    is_page: bool = False  # it holds a token, and has no business with the operator's accounts
