"""Talks to a front panel as its page does, and finds a browser for it."""

import base64
import http.client
import json
import os
import shutil
import time
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import numpy as np

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def chromium():
    return os.environ.get("ORTDAQ_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")


def ask(url, path, body=None, **headers):
    """The reply, with its `content` read."""
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        reply = connection.getresponse()
        reply.content = reply.read()
        return reply


def frame(url, **query):
    reply = ask(url, f"/frame?{urlencode(query)}")
    assert reply.status == 200, reply.content
    return json.loads(reply.content)


def use(url, control, value=None):
    """The status and the message."""
    reply = ask(url, f"/controls/{control}", json.dumps(value), Authorization=f"Bearer {urlsplit(url).fragment}")
    return reply.status, json.loads(reply.content)["message"]


def unpacked(text):
    return np.frombuffer(base64.b64decode(text), "<f8")


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
