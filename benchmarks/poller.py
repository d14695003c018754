"""A bare epoll loop for the heaviest load. With asyncio, that load would not fit on one core."""

import select
import socket
from collections.abc import Callable

_SOCKETS_A_TURN = 64  # so that a burst of reads does not hold up the tokens that are due


class Poller:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._sockets: dict[int, socket.socket] = {}
        self._handlers: dict[int, Callable[[], None]] = {}

    def watch(
        self, sock: socket.socket, handler: Callable[[], None], events: int = select.EPOLLIN
    ) -> None:
        """Calls `handler` whenever the socket is ready, in place of any earlier one."""
        number = sock.fileno()
        (self._epoll.modify if number in self._sockets else self._epoll.register)(number, events)
        self._sockets[number], self._handlers[number] = sock, handler

    def hang_up(self, sock: socket.socket) -> None:
        del self._sockets[sock.fileno()], self._handlers[sock.fileno()]
        sock.close()

    def turn(self, timeout_seconds: float) -> None:
        if timeout_seconds > 0:
            # epoll's own timeout is in whole milliseconds. Tokens would leave in bunches, and a
            # subject that wakes once for a bunch would look cheaper than it is.
            select.select([self._epoll], [], [], timeout_seconds)
        for number, _ in self._epoll.poll(0, _SOCKETS_A_TURN):
            self._handlers[number]()

    def close(self) -> None:
        for sock in self._sockets.values():
            sock.close()
        self._epoll.close()
