import subprocess
import sys

import pytest

from piste import adobe, config
from piste.lake.query import connect


class Site:
    """A folder of deliveries, and a lake."""

    def __init__(self, root):
        self.source, self.data = root / "feeds", root / "piste-data"

    def load(self, source=None, **settings):
        feed = config.parse(adobe.Feed, settings, "the feed")
        return adobe.load(source or self.source, self.data, feed)

    def states(self, **settings):
        return [outcome.state for outcome in self.load(**settings)]

    def sql(self, query):
        return connect(self.data).sql(query).fetchall()

    def totals(self):
        return [(day, *figures) for day, _, *figures in adobe.report(self.data).fetchall()]

    def run(self, *arguments):
        command = [sys.executable, "-m", "piste", "adobe", *map(str, arguments)]
        result = subprocess.run(command, cwd=self.data.parent, capture_output=True, text=True)
        assert "Traceback" not in result.stderr, result.stderr
        return result


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
