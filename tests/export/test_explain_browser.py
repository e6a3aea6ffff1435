"""The explanation's page, in Chromium."""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from clausewright.export.explain import Hardware, Resource, write_explanation
from support.explanations import CASES, HOSTILE, case, page_data
from support.tools import need_tools

pytestmark = pytest.mark.xdist_group("browser")

SIZES = [SimpleNamespace(clauses=n, train_accuracy=1 - 2 / n, test_accuracy=1 - 4 / n) for n in (900, 80, 10)]
HARDWARE = Hardware(HOSTILE[1], "Made up.", (Resource("LUTs", 1200, 5280),), (("Core", HOSTILE[0]),))

# Presses each example's button, and reads what the page then shows.
READ_DECISIONS = """() => [...document.querySelectorAll(".examples button")].map((button) => {
  button.click();
  const texts = (root, selector) => [...root.querySelectorAll(selector)].map((each) => each.textContent);
  return {
    answer: document.querySelector(".answer strong").textContent,
    classes: texts(document, ".ledger thead button"),
    votes: [...document.querySelectorAll(".ledger tbody tr")].map((row) => texts(row, "td")),
    sums: texts(document, ".ledger tfoot td"),
  };
})"""


@pytest.fixture(scope="module")
def browser():
    need_tools("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page()
    page.faults = []
    page.on("console", lambda message: page.faults.append(message.text))
    page.on("pageerror", lambda error: page.faults.append(error.stack))
    page.on("dialog", lambda dialog: (page.faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or page.faults.append(request.url))
    return page


@contextmanager
def opened(tab, path, width=1280):
    """Nothing may be logged, thrown or requested."""
    tab.faults.clear()
    tab.set_viewport_size({"width": width, "height": 900})
    tab.goto(path.as_uri())
    assert not tab.faults
    yield tab
    assert not tab.faults


def written(tmp_path, name):
    model, data = case(name)
    write_explanation(model, tmp_path / "page.html", data, sizes=SIZES, hardware=HARDWARE, title=HOSTILE[0])
    return model, data, tmp_path / "page.html"


def numbers(texts):
    return [int(text.replace("−", "-").replace(",", "")) for text in texts]


@pytest.mark.parametrize("name", CASES)
def test_the_votes_shown_add_up_to_pythons_class_sums_on_a_phone(tab, tmp_path, name):
    model, data, path = written(tmp_path, name)
    items = [decision["item"] for decision in page_data(path)["decisions"]]
    sums = model.class_sums(data.images[items])
    with opened(tab, path, width=360) as page:
        shown = page.evaluate(READ_DECISIONS)
        page.evaluate("[...document.querySelectorAll('.classes button')].slice(0, 7).forEach((each) => each.click())")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert not {"NaN", "undefined", "null", "false", "[object"} & set(page.inner_text("body").split())
    for seen, wanted, answer in zip(shown, sums, model.decide(sums), strict=True):
        columns = wanted[[model.class_names.index(name) for name in seen["classes"]]].tolist()
        assert [sum(column) for column in zip(*map(numbers, seen["votes"]), strict=True)] == columns
        assert numbers(seen["sums"]) == columns and len(columns) == min(10, model.classes)
        assert seen["answer"] == (*model.class_names, "unsure")[answer]
    assert name != "huge" or any(float(each) != each for each in sums.ravel().tolist())
    assert name != "unsure" or "unsure" in [seen["answer"] for seen in shown]


def test_names_stay_text_and_pointing_shows_a_clause(tab, tmp_path):
    _, _, path = written(tmp_path, "hostile")
    (decision, *_) = page_data(path)["decisions"]
    with opened(tab, path) as page:
        assert page.locator(".classes button").all_text_contents() == list(HOSTILE)
        assert page.inner_text("h1") == HOSTILE[0] and page.locator("script").count() == 2
        assert not page.locator("img:not([src^='data:image/png'])").count()
        page.locator(".ledger .clause").nth(3).hover()
        assert page.get_attribute(".detail .card", "data-card") == str(decision["rows"][3]["card"])
        page.locator(".ledger thead button").nth(1).click()
        assert page.get_attribute(".heat", "src") == decision["heat"][1]
        page.locator(".chart").last.hover(position={"x": 1, "y": 250})
        assert page.locator(".readout").last.inner_text() == "With 10 clauses: 60.00% on test data."


def test_the_patches_on_the_screen_match_their_clause(tab, tmp_path):
    """The pixels are read back from a screenshot, so this also checks the cropping."""
    model, data, path = written(tmp_path, "hostile")
    cards, specialist = page_data(path)["cards"], model.specialists[0]
    label, number = next(
        (label, number)
        for label, (numbers, _) in enumerate(page_data(path)["telling"])
        for number in numbers
        if cards[number]["specialist"] == 0 and len(cards[number]["marks"]) > 1 and len(cards[number]["patches"]) == 6
    )
    geometry = specialist.clauses.geometry
    include = specialist.clauses.include()[cards[number]["clause"]].reshape(2, -1)[:, geometry.position_features :]
    with opened(tab, path) as page:
        page.locator(".classes button").nth(label).click()
        card = page.locator(f"#clauses [data-card='{number}']")
        card.scroll_into_view_if_needed()
        boxes = [crop.bounding_box() for crop in card.locator(".crop").all()]
        screen = cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    for box, patch in zip(boxes, cards[number]["patches"], strict=True):
        rows = (box["y"] + box["height"] * (np.arange(3) + 0.5) / 3).astype(int)
        columns = (box["x"] + box["width"] * (np.arange(4) + 0.5) / 4).astype(int)
        pixels, (y, x) = screen[np.ix_(rows, columns)], patch["at"]
        assert np.array_equal(pixels, data.images[patch["item"], y : y + 3, x : x + 4])
        bits = specialist.view.planes(pixels[None])[0].transpose(1, 2, 0).ravel()
        assert bits[include[0]].all() and not bits[include[1]].any()


def test_without_data_it_draws_clauses_and_says_what_is_missing(tab, tmp_path):
    model, data = case("hostile")
    write_explanation(model, tmp_path / "page.html", image=data.images[0])
    with opened(tab, tmp_path / "page.html") as page:
        assert page.locator("#clauses .window").count() and not page.locator(".patch, .confusion").count()
        assert "confusion matrix" in page.inner_text(".hint")
        assert page.text_content(".answer strong") == model.class_names[model.predict(data.images[:1])[0]]
