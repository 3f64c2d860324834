"""Publishes events to an MQTT broker."""

import json
import logging
import os
import re
import time
from typing import Any
from urllib.parse import unquote, urlsplit

from radioprint.errors import RadioprintError
from radioprint.monitor.addresses import host_and_port
from radioprint.monitor.events import Alarm, Event

log = logging.getLogger(__name__)

PASSWORD = "RADIOPRINT_MQTT_PASSWORD"
MOST_WAITING = 10_000
"""Decisions that may wait for the broker. Alarms have as much room again."""
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_EXAMPLE = "mqtt://user@localhost:1883/radioprint"
_NOT_IN_A_LEVEL = re.compile(r"[^\w.:-]")
_FAREWELL = 3.0  # seconds


class Publisher:
    """Sends from a thread of its own. Events wait while the broker is away, and the monitor never does."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        if ":" in rest.rpartition("@")[0]:
            raise RadioprintError(f"--mqtt: other users can read a password in the address. Put it in {PASSWORD}.")
        if scheme not in _PORTS:
            raise RadioprintError(f"--mqtt takes mqtt:// or mqtts://. Write it like {_EXAMPLE}.")
        self._address = host_and_port(url, _PORTS[scheme], _EXAMPLE)
        parts = urlsplit(url)
        self._name, self._topic = "{}://{}:{}".format(scheme, *self._address), parts.path.strip("/") or "radioprint"
        if "?" in url or "#" in url or any(map(_NOT_IN_A_LEVEL.search, self._topic.split("/"))):
            raise RadioprintError(f"--mqtt: a topic is letters, digits and .:_-/ only. Write it like {_EXAMPLE}.")
        if os.environ.get(PASSWORD) and not parts.username:
            raise RadioprintError(f"--mqtt: {PASSWORD} is set, but no user is named. Write it like {_EXAMPLE}.")
        try:
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        except ImportError:
            raise RadioprintError("--mqtt needs paho-mqtt. Install it: pip install paho-mqtt") from None
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        if parts.username:
            client.username_pw_set(unquote(parts.username), os.environ.get(PASSWORD))
        if scheme == "mqtts":
            client.tls_set()
        client.will_set(f"{self._topic}/status", "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 2)
        client.on_connect, client.on_publish = self._connected, self._delivered
        client.on_connect_fail = lambda *_: self._complain("cannot connect")
        client.on_disconnect = lambda *_: self._complain("lost")
        self._sent = self._greetings = self._confirmed = self._dropped = 0  # each is counted by one thread
        self._complained = self._closing = False

    def start(self) -> None:
        self._client.connect_async(*self._address)
        self._client.loop_start()

    def publish(self, event: Event) -> None:
        if self._waiting() >= MOST_WAITING * (1 + isinstance(event, Alarm)):
            if not self._dropped:
                log.warning("%s: too many events are waiting for the broker; dropping new ones", self._name)
            self._dropped += 1
            return
        level = event.kind if isinstance(event, Alarm) else event.decision.device or event.decision.stranger
        topic = f"{self._topic}/{event.event}/{_NOT_IN_A_LEVEL.sub('_', str(level))[:200]}"
        self._sent += 1
        self._client.publish(topic, json.dumps(event.to_json()), qos=1)

    def close(self) -> None:
        self._deliver()
        self._closing = True
        if lost := self._dropped + self._waiting():
            log.warning("%s: %d events did not reach the broker", self._name, lost)
        if self._client.is_connected():
            self._sent += 1
            self._client.publish(f"{self._topic}/status", "offline", qos=1, retain=True)
            self._deliver()
        self._client.disconnect()
        self._client.loop_stop()

    def _waiting(self) -> int:
        return self._sent + self._greetings - self._confirmed

    def _deliver(self) -> None:
        deadline = time.monotonic() + _FAREWELL
        while self._waiting() > 0 and time.monotonic() < deadline:
            time.sleep(0.01)

    def _connected(self, client: Any, userdata: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._complain(f"refused ({reason}). Check the user and {PASSWORD}")
            return
        if self._complained:
            log.info("%s: connected", self._name)
        self._complained = False
        self._greetings += 1
        client.publish(f"{self._topic}/status", "online", qos=1, retain=True)

    def _delivered(self, *_: Any) -> None:
        self._confirmed += 1

    def _complain(self, what: str) -> None:
        if not (self._complained or self._closing):
            log.warning("%s: %s; reconnecting until it works", self._name, what)
        self._complained = True
