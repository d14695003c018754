"""Telling this machine's addresses from all others."""

import ipaddress

_LOOPBACK = ipaddress.ip_network("127.0.0.0/8"), ipaddress.ip_network("::1")


def is_loopback(host: str) -> bool:
    """Whether a host, as a URL writes it, is this machine."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost" or host.lower().endswith(".localhost")
    # The standard `is_loopback` can also accept ::ffff:127.0.0.1. Browsers send that address no
    # Sec-Fetch-Site header, so a keyless gateway could not tell which page is asking.
    return any(address in network for network in _LOOPBACK)
