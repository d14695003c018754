"""Limits on how often a caller may ask."""

from gateway.auth.rate_limits import LocalWindow
from gateway.model.errors import GatewayError
from tests.auth.support import ASK
from tests.support.servers import KEYS


def test_limits_are_counted_for_each_subject(serve, provider, page):
    gateway = serve(provider.sections() + "[limits]\nrequests_per_minute = 1", **KEYS)

    browsers = [page(gateway, subject=subject) for subject in ("ada", "ada", "bob")]

    assert [b.post("/v1/complete", json=ASK).status_code for b in browsers] == [200, 429, 200]


def test_a_request_counts_for_a_minute_and_a_refused_one_not_at_all():
    window = LocalWindow()

    def wait_at(now, caller="ada"):
        try:
            window.spend(caller, 2, now)
        except GatewayError as error:
            return error.retry_after_seconds
        return 0

    assert [wait_at(0), wait_at(5, "bob"), wait_at(10), wait_at(20)] == [0, 0, 0, 40]
    assert [wait_at(now) for now in (59, 60, 61, 500, 500, 500)] == [1, 0, 9, 0, 0, 60]
