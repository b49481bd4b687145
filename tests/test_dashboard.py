"""The dashboard and the HTML report, in Chromium."""

import shutil

import pytest
from corpus import generate_records
from playwright.sync_api import expect, sync_playwright
from serving import MARKUP_WORD, run_cli, serve_store

from stream_lscd import Results


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "These tests require chromium, chromium-browser or google-chrome on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A browser page that fails the test on a script error or a request to another host."""
    page, script_errors, request_urls = browser.new_page(), [], []
    page.on("pageerror", lambda error: script_errors.append(error))
    page.on("request", lambda request: request_urls.append(request.url))
    yield page
    page.close()
    assert script_errors == []
    assert request_urls
    assert [url for url in request_urls if not url.startswith(("http://127.0.0.1:", "file:"))] == []


def assert_word_report(report, word, results):
    expect(report.locator("h1")).to_have_text(word)
    expected_headings = ["Senses", "Change", "Range of use", "Events", "Replacements"]
    assert report.locator("h2").all_inner_texts() == expected_headings
    assert set(report.locator("mark").all_inner_texts()) == {"bank"}
    assert "<img src=x" in report.locator("blockquote").first.inner_text()
    assert report.locator("circle.alert").count() == sum(row["alert"] for row in results.scores(word))
    chart_box = report.locator(".plot > svg").first.bounding_box()
    bands_box = report.locator(".plot svg:has(.band)").first.bounding_box()
    assert bands_box["height"] == pytest.approx(chart_box["height"], abs=2)


def test_ranking_links_to_word_page_with_escaped_markup(page, http_get, store_with_alerts):
    page.goto(http_get.url)
    assert page.locator("#ranking .word").all_inner_texts()[2] == "garden"
    expect(page.locator("#ranking .tag.alert")).to_have_count(2)
    expect(page.locator(".note").first).to_contain_text("2020-05 is open")
    page.get_by_label("Period", exact=True).select_option("2020-02")
    expect(page.locator("h1")).to_have_text("What changed in 2020-02")
    expect(page.locator("#ranking .tag.alert")).to_have_count(0)
    page.get_by_role("link", name=MARKUP_WORD).first.click()
    assert_word_report(page.locator("main"), MARKUP_WORD, Results(store_with_alerts))
    assert page.locator("img").count() == 0
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.get_by_label("Find a word").fill("bnak")
    page.keyboard.press("Enter")
    expect(page.locator(".note").first).to_contain_text("Its words include: bank")


def test_page_refreshes_and_shows_offline_notice(page, create_tracker):
    tracker = create_tracker(targets=["bank", "zebra"])
    tracker.run(generate_records(3)[:5])
    with serve_store(tracker.state) as http_get:
        page.goto(http_get.url)
        expect(page.locator(".note").first).to_contain_text("2020-02-01 00:00 UTC")
        expect(page.locator(".note").first).to_contain_text("bank (5), zebra (0)")
        tracker.run(generate_records(3))
        expect(page.locator("#ranking .word")).to_have_text(["bank"], timeout=20_000)
        assert http_get("word", name="zebra").ok
    expect(page.locator("#offline")).to_be_visible(timeout=20_000)


def test_report_is_self_contained_and_has_no_scripts(page, store_with_alerts, tmp_path):
    report_path = tmp_path / "report.html"
    assert run_cli("report", "--state", store_with_alerts, "-o", report_path).returncode == 0
    page.goto(report_path.as_uri())
    assert page.locator("script, img, a:not([href^='#'])").count() == 0
    page.get_by_role("link", name=MARKUP_WORD).click()
    assert_word_report(page.locator(":target"), MARKUP_WORD, Results(store_with_alerts))


def test_report_fails_for_missing_output_directory(store_with_alerts, tmp_path):
    result = run_cli("report", "--state", store_with_alerts, "-o", tmp_path / "missing/report.html")
    assert "Cannot write" in result.stderr
