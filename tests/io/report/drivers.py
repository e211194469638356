"""One interface to Chromium and Firefox, which runs the actions of ``actions.js``.

Playwright sends a WebDriver BiDi command that Debian's Firefox lacks, so Marionette drives that.
"""

from pathlib import Path

ACTIONS = Path(__file__).with_name("actions.js").read_text("utf-8")


class Driver:
    def open(self, html):
        self.load(html)
        self.install_actions()

    def reload(self):
        assert self.run("getErrors") == []
        self.refresh()
        self.install_actions()

    def install_actions(self):
        self.evaluate(ACTIONS)
        self.run("waitUntilReady")

    def run(self, action, *arguments):
        return self.evaluate("return actions[values[0]](...values[1])", action, list(arguments))


class ChromiumDriver(Driver):
    def __init__(self, open_page):
        self.open_page = open_page

    def load(self, html):
        self.page = self.open_page(html)

    def refresh(self):
        self.page.reload()

    def evaluate(self, body, *values):
        return self.page.evaluate(f"async (values) => {{ {body} }}", list(values))


class FirefoxDriver(Driver):
    def __init__(self, marionette, path):
        self.marionette, self.path = marionette, path

    def load(self, html):
        self.path.write_text(html, encoding="utf-8")
        self.marionette.navigate(self.path.as_uri())

    def refresh(self):
        self.marionette.refresh()

    def evaluate(self, body, *values):
        script = f"return (async (values) => {{ {body} }})(arguments[0])"
        return self.marionette.execute_script(script, [list(values)], sandbox=None)
