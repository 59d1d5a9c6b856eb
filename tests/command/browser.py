"""Drives headless Chromium through its DevTools pipe."""

import base64
import json
import os
import shutil
import subprocess
import tempfile

NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, NAMES)), None)


class Browser:
    """`faults` are a page's errors and warnings, and `requests` all that it asks to load."""

    def __enter__(self):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]
        flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        flags += ["--remote-debugging-pipe", f"--user-data-dir={self.profile.name}"]
        self.child = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", CHROMIUM, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.unread, self.calls, self.session, self.loaded = b"", 0, None, False
        self.faults, self.requests = [], []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        return self

    def __exit__(self, *_):
        self.child.communicate(timeout=60)  # it ends when its pipe does
        self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            piece = os.read(self.child.stdout.fileno(), 1 << 20)
            assert piece, "Chromium has ended"
            self.unread += piece
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        event = message.get("method")
        if event in ("Runtime.exceptionThrown", "Log.entryAdded"):
            self.faults.append(message["params"])
        elif event == "Network.requestWillBeSent":
            self.requests.append(message["params"]["request"]["url"])
        self.loaded |= event == "Page.loadEventFired"
        return message

    def call(self, method, **params):
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params}
        message |= {"sessionId": self.session} if self.session else {}
        self.child.stdin.write(json.dumps(message).encode() + b"\0")
        self.child.stdin.flush()
        while (answer := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def value(self, expression):
        result = self.call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def settle(self):
        self.value("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def use(self, scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[feature])
        self.settle()

    def open(self, file, width=1160, height=2400, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.faults, self.requests, self.loaded = [], [], False
        self.call("Page.navigate", url=file.as_uri())
        while not self.loaded:
            self.receive()
        self.settle()

    def text(self, selector):
        return self.value(f"document.querySelector('{selector}').textContent")

    def mouse(self, action, selector, across, down):
        """At a share of the element's width and height."""
        box = self.value(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
        x, y = round(box["x"] + across * box["width"]), round(box["y"] + down * box["height"])
        button = {} if action == "Moved" else {"button": "left", "clickCount": 1}
        self.call("Input.dispatchMouseEvent", type=f"mouse{action}", x=x, y=y, **button)
        self.settle()

    def hover(self, selector, across, down):
        """The lines of the tooltip."""
        self.mouse("Moved", selector, across, down)
        return self.value("tip.hidden ? [] : [...tip.children].map(line => line.textContent)")

    def drag(self, selector, start, end):
        self.mouse("Pressed", selector, *start)
        self.mouse("Released", selector, *end)

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
