"""The page in a real, headless Chromium."""

import shutil

import numpy as np
import pytest
from pointops.report.scene_figure import project

from tests.report.support import NAMES

PAINT = "canvases => canvases.map(canvas => canvas.toDataURL())"
COVERED = """canvases => canvases.map(canvas => {
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    return pixels.filter((value, i) => i % 4 == 3 && value > 0).length / canvas.width / canvas.height;
})"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def opened(browser, report):
    page, events = browser.new_page(), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(report.as_uri())
    return page, events


@pytest.fixture
def page(opened, report):
    """After each test, the page has logged nothing and has requested nothing but itself."""
    yield opened[0]
    assert opened[1] == [report.as_uri()]


def paint(section):
    section.page.evaluate("new Promise(requestAnimationFrame)")
    return section.locator("canvas").evaluate_all(PAINT)


def differing(before, after):
    return [first != second for first, second in zip(before, after, strict=True)]


def test_every_section_has_a_picture_and_a_sentence(page):
    assert page.locator("section").count() == page.locator("section .reading").count() == 11
    assert page.locator("section:has(svg)").count() == 7 and page.locator("section:has(canvas)").count() == 4
    assert all(0.005 < share < 0.5 for share in page.locator("canvas").evaluate_all(COVERED))


@pytest.mark.parametrize(("name", "last", "still"), [("attention", "2", 0), ("reconstruction", "95%", 6)])
def test_the_slider_changes_the_views(page, name, last, still):
    section = page.locator(f"#{name}")
    first = paint(section)
    section.locator("input").press("End")
    assert differing(first, paint(section)) == [False] * still + [True] * (12 - still)
    assert section.locator("output").text_content() == last
    section.locator("input").press("Home")
    assert paint(section) == first


def test_dragging_turns_all_views_and_a_double_click_turns_them_back(page):
    section = page.locator("#receptive_field")
    first, canvases = paint(section), section.locator("canvas")
    canvases.nth(0).drag_to(canvases.nth(1))
    assert all(differing(first, paint(section)))
    canvases.nth(0).dblclick()
    assert paint(section) == first


@pytest.mark.parametrize(("up", "direction"), [("-y", (0, -1, 0)), ("x", (1, 0, 0)), ("z", (0, 0, 1))])
def test_page_and_figure_put_the_up_axis_up_and_mirror_nothing(page, up, direction):
    page.select_option("#up", up)
    dots = page.evaluate("project([32767, 0, 0, 0, 32767, 0, 0, 0, 32767], [0.3, 0.2])")
    seen = np.array([[dot["right"], dot["up"], dot["depth"]] for dot in dots])
    np.testing.assert_allclose(seen, project(np.eye(3), up, 0.3, 0.2), atol=1e-12)
    np.testing.assert_allclose(direction @ seen, [0, np.cos(0.2), -np.sin(0.2)], atol=1e-12)
    assert np.linalg.det(seen) == pytest.approx(-1)  # right, up and away are left-handed


def test_names_stay_text(page):
    assert page.locator("h1").text_content() == "_<b>$run$ on <i>data"
    assert set(page.locator("#attention figcaption b").all_text_contents()) == set(NAMES)
    assert set(NAMES) <= set(page.locator("#tsne text").all_text_contents())
    assert "_<b>$run$" in page.locator("#depth text").all_text_contents()
    assert page.locator("#mistakes small").first.text_content().startswith("<script>")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
