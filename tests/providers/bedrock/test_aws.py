"""What is taken from AWS's own configuration and services."""

import pytest
from botocore.exceptions import ClientError
from botocore.session import Session

from gateway.config.loading import load_config
from gateway.model.errors import GatewayError
from gateway.providers.bedrock.sigv4 import Signer
from gateway.providers.registry import adapter_for


def base_url(write_config, **env):
    config = load_config(write_config('[providers.p]\ntype = "bedrock"'), env)
    return adapter_for("p", config.providers["p"]).base_url


def test_the_profiles_region_gives_its_partitions_address(write_config, tmp_path):
    (aws := tmp_path / "aws").write_text("[default]\nregion = cn-north-1\n")

    url = base_url(write_config, AWS_CONFIG_FILE=str(aws))

    assert url == "https://bedrock-runtime.cn-north-1.amazonaws.com.cn"


def test_the_sdks_variable_names_a_relay(write_config):
    relay = "https://relay.example"

    url = base_url(write_config, AWS_REGION="eu-west-1", AWS_ENDPOINT_URL_BEDROCK_RUNTIME=relay)

    assert url == relay


@pytest.mark.parametrize(("status", "retryable"), [(503, True), (403, False)])
def test_only_an_outage_of_sts_is_retryable(monkeypatch, status, retryable):
    def refuse(_):
        raise ClientError({"ResponseMetadata": {"HTTPStatusCode": status}}, "AssumeRole")

    monkeypatch.setattr(Session, "get_credentials", refuse)

    with pytest.raises(GatewayError) as error:
        Signer("eu-west-1").sign("https://a.example", b"{}")
    assert error.value.retryable is retryable
