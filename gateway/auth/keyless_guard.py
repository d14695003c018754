"""The checks that protect a gateway which has no keys.

Any web page that the developer visits could ask it for an answer: directly (a cross-site request),
by pointing its own name at loopback (a foreign `Host`), or through a tunnel or proxy in front.
"""

import re
from collections.abc import Collection, Mapping

from gateway.model.errors import Code, GatewayError
from gateway.util.addresses import is_loopback

_ADVICE = "set GATEWAY_API_KEYS, or auth.allow_unauthenticated if something else guards it"


def check_local(headers: Mapping[str, str]) -> None:
    """Refuse a request that was not addressed to this machine, or that came through a proxy."""
    if not is_loopback(re.sub(r":\d*$", "", headers.get("host", ""))):
        message = f"without keys the gateway answers only as localhost; {_ADVICE}"
        raise GatewayError(Code.FORBIDDEN, message)
    if any(name == "forwarded" or name.startswith("x-forwarded-") for name in headers):
        message = f"without keys the gateway does not answer through a proxy; {_ADVICE}"
        raise GatewayError(Code.FORBIDDEN, message)


def check_site(headers: Mapping[str, str], allowed_origins: Collection[str]) -> None:
    """Refuse a browser's request from a page whose origin is not allowed."""
    site = headers.get("sec-fetch-site")
    if site in ("same-origin", "none") and "origin" not in headers:
        return
    # An <img> or a link sends no Origin, only Sec-Fetch-Site or a Referer.
    origin = headers.get("origin") or "/".join(headers.get("referer", "").split("/")[:3])
    if not origin and site is None:
        return  # not a browser
    own = site == "same-origin" or origin.partition("://")[2] == headers.get("host")
    if not (own or origin in allowed_origins or "*" in allowed_origins):
        message = "this page's origin may not use the gateway; add it to server.cors_origins"
        raise GatewayError(Code.FORBIDDEN, message)
