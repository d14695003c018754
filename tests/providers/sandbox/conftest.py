import pytest


@pytest.fixture
def sandbox(serve):
    return serve(
        GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="100000",
        GATEWAY__PROVIDERS__SANDBOX__RETRIES="0",
    )
