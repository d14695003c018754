"""Debian's Firefox, which Playwright cannot drive, over its own Marionette protocol.

A message is its length, a colon, and JSON: a command is `[0, id, name, parameters]`, and its answer
is `[1, id, error, result]`.
"""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

from tests.support.servers import eventually, free_port, is_listening, program

_QUIET = {
    "network.dns.disabled": True,  # the tests use 127.0.0.1, so this leaves no other host
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


@contextmanager
def firefox_tab(profile):
    port = free_port()
    preferences = _QUIET | {"marionette.port": port}
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program("firefox-esr"), "--headless", "--marionette", "--profile", profile]
    env = {"PATH": os.environ["PATH"], "HOME": str(profile), "MOZ_CRASHREPORTER_DISABLE": "1"}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, env=env, stdout=quiet, stderr=quiet) as process:
        try:
            eventually(lambda: is_listening(port))
            with (
                socket.create_connection(("127.0.0.1", port)) as link,
                link.makefile("rwb") as file,
            ):
                yield FirefoxTab(file)
        finally:
            process.terminate()


class FirefoxTab:
    """The few methods of Playwright's `Page` that the tests for both browsers use."""

    def __init__(self, file):
        self._file = file
        self._receive()  # a greeting
        timeouts = {"script": 120_000, "implicit": 20_000}
        self._send("NewSession", acceptInsecureCerts=True, timeouts=timeouts)

    @property
    def url(self):
        return self._send("GetCurrentURL")

    def goto(self, url):
        self._send("Navigate", url=url)

    def reload(self):
        self._send("Refresh")

    def evaluate(self, function, argument=None):
        # As JSON text, or Marionette would turn a null into a missing value and refuse an Error.
        call = f"({function})({json.dumps(argument)})"
        script = f"return (async () => JSON.stringify((await {call}) ?? null))()"
        return json.loads(self._send("ExecuteScript", script=script, args=[]))

    def click(self, selector):
        self._send("ElementClick", id=self._find(selector))

    def type(self, selector, text):
        self._send("ElementSendKeys", id=self._find(selector), text=text)

    def _find(self, selector):
        (reference,) = self._send("FindElement", using="css selector", value=selector).values()
        return reference

    def _send(self, name, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{name}", parameters]).encode()
        self._file.write(b"%d:%b" % (len(message), message))
        self._file.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result and result.get("value")

    def _receive(self):
        length = b""
        while (byte := self._file.read(1)) != b":":
            assert byte, "Firefox has gone"
            length += byte
        return json.loads(self._file.read(int(length)))
