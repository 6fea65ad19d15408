"""Tests the page in Chromium. Any script error, CSP violation or non-loopback request fails a test."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright

from shoal.clusters.maintenance import corrections
from tests.bootstrap.fixtures import Harness, make_documents
from tests.pipeline.collapse import collapse_model
from tests.web.large_store import add_clusters
from tests.web.texts import MARKUP, MARKUP_ID, MARKUP_TEXT
from tools.servers import find_program

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_program("chromium"), args=["--disable-gpu"])


@pytest.fixture
def page(browser, start_server):  # the dependency makes the page close before its server stops
    page = browser.new_page(viewport={"width": 1280, "height": 800}, locale="en-GB")
    errors = []
    page.on("pageerror", errors.append)
    page.on("console", lambda line: line.text.startswith("Failed to load") or errors.append(line.text))
    page.on(
        "request", lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request.url)
    )
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def server_url(start_server, store):
    return start_server(store)


def locate_row(page, id):
    return page.locator(f"main li[data-key='{id}'] .row")


def submit_correction(page, button_name, target_id=None, open_button=None):
    """Open a correction dialog, select the cluster `target_id` if there is one, and submit."""
    (open_button or page.locator("aside").get_by_role("button", name=button_name, exact=True)).click()
    if target_id:
        page.get_by_label("Find a topic").fill(target_id)
        expect(page.get_by_role("radio")).to_have_count(1)
        page.get_by_role("radio").check()
    page.get_by_role("dialog").get_by_role("button", name=button_name).click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_topics_view_shows_trends_and_keeps_focus_during_updates(page, server_url, harness):
    page.goto(server_url)
    expect(page.locator("h1")).to_have_text("5 topics")
    expect(locate_row(page, harness.find_cluster("dentistry"))).to_contain_text("new")
    expect(locate_row(page, harness.find_cluster("sailing"))).to_contain_text("rising")
    boxes = [tile.bounding_box() for tile in page.locator(".tile").all()]
    areas = [box["width"] * box["height"] for box in boxes]
    assert [331 * area / sum(areas) for area in areas] == pytest.approx([130, 61, 60, 60, 20], abs=0.5)

    banking = locate_row(page, harness.find_cluster("banking"))
    banking.focus()
    harness.worker.process_batch(make_documents("banking", count_per_topic=100, start=60))
    expect(page.locator(".rows .size").first).to_have_text("160")
    expect(banking).to_be_focused()


def test_page_applies_every_kind_of_correction(page, server_url, harness):
    baking, sailing, banking = map(harness.find_cluster, ["baking", "sailing", "banking"])
    page.goto(f"{server_url}/#topic={banking}")
    submit_correction(page, "Merge", baking)
    expect(page.get_by_role("region", name="Lineage")).to_contain_text(f"Absorbed {banking}")
    submit_correction(page, "Keep apart", sailing)
    submit_correction(page, "Move", sailing, page.get_by_label(f"Move {MARKUP_ID}").last)
    submit_correction(page, "Split")
    expect(page.get_by_role("region", name="Lineage")).to_contain_text("Split off")
    page.get_by_role("button", name="Pin", exact=True).click()
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()

    page.get_by_role("button", name="Rename").click()
    page.get_by_label("Name", exact=True).fill("x" * 200)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("1 to 120 characters")
    page.get_by_label("Name", exact=True).fill("Cakes")
    page.keyboard.press("Enter")
    expect(locate_row(page, baking)).to_contain_text("Cakes")
    cluster = harness.clusters[baking]
    assert (cluster.pinned, sailing in cluster.cannot_link_ids, harness.export_clusters()[MARKUP_ID]) == (
        True,
        True,
        sailing,
    )


def test_markup_in_texts_ids_and_names_is_rendered_as_text(page, server_url, harness):
    harness.apply_correction(corrections.plan_rename, baking := harness.find_cluster("baking"), MARKUP)
    page.goto(f"{server_url}/#topic={baking}")
    expect(page.locator("aside h2")).to_have_text(MARKUP)
    expect(page.get_by_role("region", name="Latest documents").locator("li").first).to_contain_text(
        MARKUP_TEXT + MARKUP_ID
    )
    page.get_by_role("link", name="Hierarchy").click()
    expect(page.locator(".tree").get_by_role("link").filter(has_text=MARKUP)).to_be_visible()
    page.get_by_label("Search").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".result").first).to_contain_text(MARKUP_TEXT)
    assert page.locator("#panes :is(img, b, i)").count() == 0
    assert page.title() == "Shoal"


def test_paste_view_shows_predicted_cluster_and_shared_terms(page, server_url, harness):
    harness.apply_correction(corrections.plan_rename, harness.find_cluster("astronomy"), "Stars")
    page.goto(f"{server_url}/#view=paste")
    page.get_by_label("Text").fill("A comet in orbit of a planet, seen by telescope in an eclipse")
    expect(page.locator(".outcome")).to_have_text("It would join Stars.")
    expect(page.locator(".chips").first).to_contain_text(re.compile(r"comet \d+%"))
    expect(page.get_by_label("Text")).to_be_focused()
    page.get_by_label("Text").fill("violin cello sonata orchestra")
    expect(page.locator(".outcome")).to_contain_text("would open a new one")


def test_keyboard_shortcuts_open_and_close_panel_and_search(page, server_url, harness):
    page.goto(server_url)
    locate_row(page, harness.find_cluster("sailing")).focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("aside")).to_be_focused()
    expect(page.locator("aside")).to_contain_text(baking := harness.find_cluster("baking"))
    page.keyboard.press("Escape")
    expect(page.locator("aside")).to_be_hidden()
    expect(locate_row(page, baking)).to_be_focused()
    page.keyboard.type("/telescope\n")
    expect(page.locator(".result").first).to_have_attribute("data-key", harness.find_cluster("astronomy"))


def test_views_do_not_overflow_narrow_viewport(page, server_url, harness):
    harness.apply_correction(corrections.plan_rename, baking := harness.find_cluster("baking"), "W" * 120)
    page.set_viewport_size({"width": 340, "height": 640})
    selector_by_fragment = {
        "": ".rows",
        "view=hierarchy": ".tree",
        "view=search&q=bread": ".result",
        f"topic={baking}": ".name",
    }
    for fragment, selector in selector_by_fragment.items():
        page.goto(f"{server_url}/#{fragment}")
        expect(page.locator(selector).first).to_be_visible()
        assert page.locator("html, aside").evaluate_all(
            "nodes => nodes.every(node => node.scrollWidth <= 340)"
        )
    page.get_by_role("link", name="Close").click()
    expect(page.locator(".rows")).to_be_visible()


def test_ten_thousand_clusters_are_paginated_and_dom_stays_small(page, server_url, harness):
    add_clusters(harness, 10_000)
    page.goto(server_url)
    expect(page.locator("h1")).to_have_text("10,005 topics")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".rows .label").first).to_have_text("crowd 9950")
    assert page.locator("*").count() < 1500
    page.get_by_role("link", name="Hierarchy").click()
    page.locator(".tree [aria-expanded=false]").first.click()
    expect(page.locator(".tree ul ul .row").first).to_be_visible()
    assert page.locator("*").count() < 1500


def test_page_prompts_for_token_waits_for_model_and_recovers_from_outage(page, start_server, tmp_path):
    page.goto(start_server(store := str(tmp_path / "later.db"), token="secret-token", read_only=True))
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not the token.")
    page.get_by_label("Token").fill("secret-token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading")).to_have_text("No topics yet")
    Harness(store).run_bootstrap(make_documents("baking", "sailing"), clusters=2)
    page.locator(".rows .row").first.click()
    expect(page.locator("aside .documents").first).to_be_visible()
    assert page.get_by_role("button").count() == 0
    assert "secret-token" not in page.url

    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(page.locator("h1")).to_have_text("2 topics")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_page_names_a_collapsed_model_until_a_rebuild(page, start_server, tmp_path):
    harness = Harness(store := str(tmp_path / "collapsed.db"))
    collapse_model(harness.store)
    largest_id = max(harness.clusters.values(), key=lambda cluster: cluster.size).id
    page.goto(start_server(store))
    notice = page.locator(".notice", has_text="The model has collapsed")
    expect(notice.get_by_role("link", name="Open the topic")).to_have_attribute(
        "href", re.compile(largest_id)
    )

    harness.run_bootstrap()
    expect(notice).to_have_count(0)
    harness.store.close()
