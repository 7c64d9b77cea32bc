"""The page in a real, headless Chromium."""

import shutil

import numpy as np
import pytest
from pointops.report import explain
from pointops.report.scene_figure import project

from tests.report.support import NAMES

PAINT = "canvases => canvases.map(canvas => canvas.toDataURL())"
COVERED = """canvases => canvases.map(canvas => {
    const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
    return pixels.filter((value, i) => i % 4 == 3 && value > 0).length / canvas.width / canvas.height;
})"""
OUTSIDE = """elements => elements.filter(element => {
    const box = element.getBoundingClientRect();
    return box.width && (box.left < 0 || box.right > innerWidth);
}).map(element => element.outerHTML.slice(0, 80))"""
TEXT_SIZES = """texts => texts.filter(text => text.getBoundingClientRect().width).map(text => {
    const svg = text.ownerSVGElement;
    return parseFloat(text.style.fontSize) * svg.getBoundingClientRect().width / svg.viewBox.baseVal.width;
})"""
LAPTOP = {"width": 1366, "height": 768}


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def opened(browser, report):
    page, events = browser.new_page(viewport=LAPTOP), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("request", lambda request: events.append(request.url))
    page.goto(report.as_uri())
    return page, events


@pytest.fixture
def page(opened, report):
    """After each test, the page has logged nothing and has requested nothing but itself."""
    yield opened[0]
    opened[0].set_viewport_size(LAPTOP)
    opened[0].emulate_media(media="screen", color_scheme="light")
    assert opened[1] == [report.as_uri()]


@pytest.fixture(scope="module")
def segmentation(browser, segmenter, scenes):
    page = browser.new_page()
    page.goto(explain(segmenter, scenes, scenes.with_name("report.html")).as_uri())
    return page


def paint(section):
    section.page.evaluate("new Promise(requestAnimationFrame)")
    return section.locator("canvas").evaluate_all(PAINT)


def differing(before, after):
    return [first != second for first, second in zip(before, after, strict=True)]


def test_every_section_has_a_picture_and_a_sentence(page):
    assert page.locator("section").count() == page.locator("section .reading").count() == 11
    assert page.locator("section:has(svg)").count() == 7 and page.locator("section:has(canvas)").count() == 4
    assert all(0.005 < share < 0.5 for share in page.locator("canvas").evaluate_all(COVERED))


def tops(elements):
    return [round(element.bounding_box()["y"]) for element in elements.all()]


@pytest.mark.parametrize(
    ("width", "media"), [(1366, "screen"), (683, "screen"), (390, "screen"), (718, "print")]
)
def test_everything_fits_and_can_be_read(page, segmentation, width, media):
    for each in (page, segmentation):
        each.set_viewport_size({"width": width, "height": 768})
        each.emulate_media(media=media)
        assert each.locator("a, td, h1, p, svg, canvas, button, .key span").evaluate_all(OUTSIDE) == []
        assert min(each.locator("svg text").evaluate_all(TEXT_SIZES)) >= 9
        assert each.locator("nav a:visible").count() == 1 + each.locator("section").count()
        assert tops(each.locator("td.number b"))[0] < 400
    original, reconstruction = tops(page.locator("#reconstruction .group").first.locator("canvas"))
    assert original == reconstruction
    assert segmentation.locator("#segmentation canvas").first.bounding_box()["width"] > 200


@pytest.mark.parametrize("width", [1366, 683, 390])
def test_the_slider_and_the_scale_stay_on_screen_with_the_last_view(page, width):
    page.set_viewport_size({"width": width, "height": 768})
    page.locator("#attention canvas").last.evaluate("canvas => canvas.scrollIntoView({block: 'center'})")
    assert all(0 <= top < 700 for top in tops(page.locator("#attention :is(input, .scale)")))


def test_enlarging_keeps_an_example_in_one_row(page):
    section = page.locator("#attention")
    small = section.locator("canvas").first.bounding_box()["width"]
    section.get_by_text("Enlarge").click()
    assert section.locator("canvas").first.bounding_box()["width"] > 1.8 * small
    assert [len(set(tops(group.locator("canvas")))) for group in section.locator(".group").all()] == [1] * 6
    section.get_by_text("Enlarge").click()


def test_dark_mode_reaches_the_plots_but_not_the_printer(page):
    def brightness(selector, style):
        color = page.locator(selector).first.evaluate(f"element => getComputedStyle(element).{style}")
        return np.mean([int(part) for part in color.removeprefix("rgb(").removesuffix(")").split(",")])

    page.emulate_media(color_scheme="dark")
    assert brightness("section", "backgroundColor") < 60 and brightness("#depth text", "fill") > 200
    page.emulate_media(media="print")
    assert brightness("section", "backgroundColor") > 200 and brightness("#depth text", "fill") < 60


def test_play_becomes_pause_and_yields_to_the_slider(page):
    button, slider = page.locator("#reconstruction .play"), page.get_by_label("Reconstruction: masked")
    button.click()
    assert button.text_content() == "Pause"
    page.locator("#reconstruction [aria-valuetext='80%']").wait_for()
    slider.press("Home")
    page.wait_for_timeout(900)  # longer than a step
    assert (button.text_content(), slider.get_attribute("aria-valuetext")) == ("Play", "60%")


def test_zooming_fills_the_views_of_a_scene(segmentation):
    segmentation.emulate_media(media="screen")
    section = segmentation.locator("#segmentation")
    before = section.locator("canvas").evaluate_all(COVERED)
    section.get_by_label("Zoom").fill("2")
    paint(section)
    assert all(np.greater(section.locator("canvas").evaluate_all(COVERED), 1.3 * np.array(before)))


def test_after_back_the_views_have_the_up_axis_that_the_menu_shows(segmentation):
    section = segmentation.locator("#attention")
    segmentation.emulate_media(media="screen")
    segmentation.select_option("#up", "x")
    segmentation.goto("about:blank")
    segmentation.go_back()
    shown = paint(section)
    segmentation.locator("#up").dispatch_event("change")
    assert paint(section) == shown


@pytest.mark.parametrize(
    ("name", "last", "moving"), [("attention", "2", [True] * 3), ("reconstruction", "95%", [False, True])]
)
def test_the_slider_changes_the_views(page, name, last, moving):
    section = page.locator(f"#{name}")
    first = paint(section)
    section.locator("input").press("End")
    assert differing(first, paint(section)) == moving * 6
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
    canvases.nth(0).press("ArrowLeft")
    assert all(differing(first, paint(section)))
    canvases.nth(0).press("Home")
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
    assert set(page.locator("#attention h3").all_text_contents()) == set(NAMES)
    assert set(NAMES) <= set(page.locator("#tsne text").all_text_contents())
    assert "_<b>$run$" in page.locator("#depth text").all_text_contents()
    assert page.locator("#mistakes small").first.text_content().startswith("the mistake\n<script>")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
