import contextlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.lab.apiserver import bare_control_plane
from tests.lab.objects import make
from tests.stage import Stage

HERE = Path(__file__).parent


@pytest.fixture(scope="package")
def api():
    """Not the shared one: these tests restart it, and a controller manager would mark their nodes NotReady.

    The modules whose names begin with `test_bare` come first, and need it with nothing installed.
    """
    with bare_control_plane() as plane:
        plane.apply(make("ServiceAccount", "default", "default"))
        yield plane


@pytest.fixture(scope="package", autouse=True)
def endings(request):
    """Plays the chosen stories on a control plane of their own, while the other tests run."""
    chosen = (getattr(item, "callspec", None) for item in request.session.items if item.path.parent == HERE)
    stories = [call.params["story"] for call in chosen if call and "story" in call.params]
    if not stories:
        yield {}
        return

    def play(story):
        with contextlib.ExitStack() as stack:
            story(Stage(plane, f"story{stories.index(story)}"), stack)

    with bare_control_plane() as plane, ThreadPoolExecutor(len(stories)) as pool:
        yield {story: pool.submit(play, story) for story in stories}
