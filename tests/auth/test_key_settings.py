"""Named keys in the configuration, and secrets from files."""

import pytest

from gateway.config.loading import load_config
from gateway.model.errors import ConfigError

ENV = {"A": "secret-a", "B": "secret-b,secret-a", "GATEWAY_API_KEYS": "secret-z"}


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('keys.a.key_env = "A"\nkeys.b.key_env = "B"', "keys.b: shares a secret with the key a"),
        ('keys.a.key_env = "GATEWAY_API_KEYS"', "keys.a: shares a secret with the key default"),
        ('keys.default.key_env = "A"', "keys.default: this is the name of the keys in GATEWAY_"),
        ('keys.a = {key_env = "A", models = ["sandbx/*"]}', "keys.a.models: unknown provider"),
        ('keys.a = {key_env = "A", models = ["sandbox"]}', "is 'sandbox/*'"),
        ('keys.a = {key_env = "A", agents = ["nobody"]}', "keys.a.agents: unknown agent"),
        ('keys.a = {key_env = "A", key_file = "f"}', "key_file: give this or key_env, not both"),
        ('keys.a.key_file = "secret-a"', "keys.a.key_file: cannot read the file: No such file"),
        ('keys.a.key_file = "/dev/null"', "keys.a.key_file: the file is empty"),
    ],
)
def test_a_mistake_stops_start_up_and_quotes_no_secret(write_config, toml, message):
    with pytest.raises(ConfigError) as raised:
        load_config(write_config(toml), ENV)

    assert message in str(raised.value)
    assert "secret-" not in str(raised.value)


def test_the_default_key_can_be_given_terms(write_config):
    config = load_config(write_config('keys.default.key_env = "GATEWAY_API_KEYS"'), ENV)

    assert [(name, key.admin) for name, key in config.all_keys.items()] == [("default", False)]


def test_every_secret_can_come_from_a_file(write_config, tmp_path):
    listed = "# Zoë's team\r\nk1  # until May, then drop\r\n\r\nk#2\r\n"
    for name, text in {"one": "\ufeffs1\r\n", "two": listed, "three": "k3"}.items():
        (tmp_path / name).write_bytes(text.encode())
    toml = f"""
    auth = {{api_keys_file = "{tmp_path}/three", token_secret_file = "{tmp_path}/one"}}
    keys.a.key_file = "{tmp_path}/two"
    tools.t = {{url = "http://127.0.0.1/", headers_file.x = "{tmp_path}/one"}}
    [providers.claude]
    type = "anthropic"
    api_key_file = "{tmp_path}/one"
    headers_env.x = "A"
    headers_file.y = "{tmp_path}/one"
    """

    config = load_config(write_config(toml), ENV | {"ANTHROPIC_API_KEY": "usual"})

    claude = config.providers["claude"]
    secrets = {name: key.secrets for name, key in config.all_keys.items()}
    assert secrets == {"default": ["k3"], "a": ["k1", "k#2"]}
    assert config.auth.token_secret.value == claude.api_key.value == "s1"
    assert [secret.value for secret in claude.secret_headers.values()] == ["secret-a", "s1"]
    assert config.tools["t"].all_headers == {"x": "s1"}
