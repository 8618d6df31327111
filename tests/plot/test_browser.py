"""Use the interactive map in Chromium, finding its dots by their colours on the screen."""

import io
import os
import shutil

import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.image import imread
from playwright.sync_api import expect, sync_playwright
from scipy import ndimage

from benchmarks.page import CHROMIUM_FLAGS, after
from umap_ext import plot
from umap_ext.plot.colors import BACKGROUND, GREY, palette

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = [
    "</script><script>document.title = 'ran'</script><!--",
    "<img src='absent.png' onerror='document.title = `ran`'>",
    "<b>bold</b><br><a href='absent.html'>link</a><extra>more</extra>",
    "%{x} $x^2$ ${title} &amp; &#60; \" ' \\u003c </title> 猫",
]
BLUE, ORANGE = palette(2)

pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium on PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    assert CHROMIUM, "Chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=CHROMIUM_FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Open a page. It must ask for nothing else, and raise no error."""
    page, path = browser.new_page(viewport={"width": 800, "height": 660}), tmp_path / "map.html"
    requests, errors = [], []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def open_page(made, in_notebook=False):
        if in_notebook:
            path.write_text(f"<meta charset='utf-8'>{made._repr_html_()}", "utf-8")
        else:
            made.save(path)
        page.goto(path.as_uri())
        expect(page.frames[-1].locator("#count")).to_contain_text("row")
        return page

    yield open_page
    page.close()
    assert requests == [path.as_uri()] and not errors


def dots(page, color):
    """The centres of the patches of a colour on the map, from left to right."""
    box = page.frames[-1].locator("#map").bounding_box()
    pixels = imread(io.BytesIO(page.screenshot()))[:, : int(box["x"] + box["width"]), :3]
    pixels[: int(box["y"]) + 28] = 1  # the toolbar
    painted = (np.abs(pixels - color[:3]) < 0.01).all(axis=2)
    patches, count = ndimage.label(painted)
    return sorted(
        (float(x), float(y)) for y, x in ndimage.center_of_mass(painted, patches, range(1, count + 1))
    )


def tip_at(page, place, text):
    page.mouse.move(*place)
    expect(tip := page.frames[-1].locator("#tip")).to_contain_text(text)
    return tip.text_content()


def redraw(page, action):
    after(page, "plotly_react", action)


@pytest.mark.parametrize("in_notebook", [False, True])
def test_markup_stays_text(show, in_notebook):
    labels, title = sorted(MARKUP), " ".join(MARKUP)
    made = plot.interactive([[0, 0], [1, 1], [2, 0], [3, 1]], labels, {title: MARKUP}, title)
    page = show(made, in_notebook)
    frame = page.frames[-1]
    assert frame.locator("#legend span").all_text_contents() == labels
    for row, (place,) in enumerate([dots(page, color) for color in palette(4)]):
        assert tip_at(page, place, f"row {row}") == f"{labels[row]}{title}: {MARKUP[row]}row {row}"
    page.mouse.click(*place)
    expect(frame.locator("#pinned")).to_contain_text(MARKUP[3])
    assert frame.title() == frame.locator("h1").text_content() == title
    assert frame.locator("img, br, extra, a[href*=absent]").count() == 0


def test_filter_search_pan_and_zoom(show):
    rows = [[0, 0], [4, 0], [2, 3], [2, 1], [0, 0]]
    page = show(plot.interactive(rows, ["cat", "dog", "dog", None, None], ["Tom", "Rex", "y" * 900, "", ""]))
    cat, dog, _ = page.locator("#legend button").all()
    (tom,), (top, rex) = dots(page, BLUE), dots(page, ORANGE)
    assert len(dots(page, GREY)) == 1  # the other lies behind Tom
    assert (rex[0] - tom[0]) / (tom[1] - top[1]) == pytest.approx(4 / 3, abs=0.02)
    assert tip_at(page, top, "row 2") == f"dog{'y' * 400}…row 2"
    page.mouse.click(*top)
    expect(page.locator("#pinned")).to_contain_text("y" * 900)

    redraw(page, cat.click)
    assert not dots(page, BLUE) and len(dots(page, GREY)) == 2 and dots(page, ORANGE) == [top, rex]
    assert tip_at(page, tom, "row 4") == "unlabelledrow 4"
    dog.dblclick()
    expect(page.locator("#count")).to_have_text("2 of 5 rows")
    dog.dblclick()
    expect(page.locator("#count")).to_have_text("5 rows")
    for query, count in [("no such text", 0), ("rEX", 1)]:
        page.fill("#search", query)
        expect(page.locator("#count")).to_have_text(f"{count} of 5 rows")
    assert dots(page, ORANGE) == [rex]

    page.mouse.move(300, 300)
    page.mouse.down()
    page.mouse.move(200, 250, steps=2)
    redraw(page, page.mouse.up)
    np.testing.assert_allclose(moved := dots(page, ORANGE), np.subtract([rex], (100, 50)), atol=1)
    for _ in range(2):
        redraw(page, lambda: page.mouse.wheel(0, -100))
        (zoomed,) = dots(page, ORANGE)
        assert zoomed[0] > moved[0][0] + 10
        moved = [zoomed]
    redraw(page, lambda: page.mouse.dblclick(100, 100))
    np.testing.assert_allclose(dots(page, ORANGE), [rex], atol=1)


def test_200_000_rows_of_many_classes(show):
    random = np.random.default_rng(0)
    rows = np.vstack([[[9, 0]], random.uniform(-1, 1, (199_999, 2))])
    labels = np.r_[0, random.integers(1, 1000, 199_999)]
    page = show(plot.interactive(rows, labels, [f"text {row}." for row in range(len(rows))]))
    assert page.locator("#legend span").all_text_contents()[500:] == ["other labels (500)"]
    assert page.evaluate("map.data[0].x.length") < 10_000  # the others lie under these
    assert tip_at(page, dots(page, palette(1000)[0])[-1], "row") == "0text 0.row 0"

    redraw(
        page,
        lambda: page.evaluate(
            "void Plotly.relayout(map, {'xaxis.range': [0, 0.01], 'yaxis.range': [0, 0.01]})"
        ),
    )
    drawn = np.transpose(page.evaluate("[[...map.data[0].x], [...map.data[0].y]]"))
    placed = rows - np.median(rows, axis=0)
    inside = [((at > 0) & (at < 0.01)).all(axis=1).sum() for at in (drawn, placed / placed.max())]
    assert inside[0] == inside[1] > 300
    row = int(tip_at(page, (250, 330), "row").split()[-1])
    assert page.text_content("#tip") == f"{labels[row]}text {row}.row {row}"
    np.testing.assert_allclose(placed[row] / placed.max(), 0.005, atol=0.001)


def test_one_dimension_coloured_by_value(show):
    page = show(plot.interactive([5.0, 1.0, 2.0], values=[0.25, 7, np.nan], cmap="cool"))
    (least,), (most,), (none,) = (dots(page, color) for color in [*colormaps["cool"]([0.0, 1.0]), GREY])
    assert (none[0] - most[0]) / (least[0] - most[0]) == pytest.approx(1 / 4, abs=0.01)
    assert tip_at(page, least, "row 0") == "0.25row 0"
    assert page.locator("#bar span").all_text_contents() == ["0.25", "7"]


def test_any_two_dimensions_can_be_chosen(show):
    page = show(plot.interactive([[0, 0, 5], [5, 1, 0]], ["a", "b"]))
    assert dots(page, BLUE) < dots(page, ORANGE)
    redraw(page, lambda: page.select_option("#across", "3"))
    assert dots(page, BLUE) > dots(page, ORANGE)


def test_a_fitted_map_lies_beneath_and_can_be_hidden(show):
    page = show(
        plot.interactive([[0, 0], [4, 0]], ["cat", None], ["Tom", "Rex"], background=[[2, 3], [0, 0]])
    )
    assert page.locator("#legend span").all_text_contents() == ["cat", "unlabelled", "fitted map"]
    (tom,), (fitted,) = dots(page, BLUE), dots(page, BACKGROUND)
    assert (tip_at(page, fitted, "fitted"), tip_at(page, tom, "row 0")) == ("fitted map", "catTomrow 0")
    redraw(page, page.locator("#legend button").last.click)
    assert not dots(page, BACKGROUND)
