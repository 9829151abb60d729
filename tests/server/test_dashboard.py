"""The dashboard in Chromium, against real servers."""

import re
import shutil
import sqlite3
from contextlib import closing, contextmanager
from urllib.parse import quote

import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import bothworlds as bw
from tests.experiments.conftest import advance_time
from tests.server.conftest import HERO, TOKEN, run_nginx, serve_in_thread

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

NAME = "<b>#1 it's"
CONTROL, LOSER, WINNER = ARMS = ["__proto__", '<a href="#x">link</a>', "<img src=x> & co"]
WINDOW = {"window": 60, "default_reward": 0}
PHONE = {"width": 390, "height": 800}


def play_traffic(experiment, means, batch_count, batch_size):
    """Simulate visitors whose outcome is drawn by `means[arm]`, with a guardrail metric."""
    rng = np.random.default_rng(0)
    for batch in range(batch_count):
        context = {"device": ["phone", "<i>desktop"][batch % 2]}
        decisions = experiment.decide_many(batch_size, context=context)
        experiment.track_events(
            [{"id": one.id, "value": means[one.arm](rng)} for one in decisions]
            + [{"id": one.id, "metric": "errors"} for one in decisions if rng.random() < 0.1]
        )
        advance_time(experiment, 61)


@pytest.fixture(scope="module", name="site")
def serve_populated_store(tmp_path_factory):
    """Yield an API client, and the URL of its server behind nginx, a path prefix and a token."""
    directory = tmp_path_factory.mktemp("dashboard")
    location = str(directory / "site.db")
    settings = {"control": CONTROL, "guardrails": {"errors": "minimize"}, "holdout": 0.2}
    with bw.Experiment.create(location, NAME, ARMS, **WINDOW, **settings) as experiment:
        rates = dict(zip(ARMS, [0.2, 0.15, 0.4], strict=True))
        outcomes = {arm: lambda rng, p=p: float(rng.random() < p) for arm, p in rates.items()}
        play_traffic(experiment, outcomes, 4, 400)
        experiment.update_settings(floor=0.1)
        play_traffic(experiment, outcomes, 4, 400)
    arms = [f"price {index}" for index in range(30)]
    settings = {"bounds": (0, 2000), "policy": "uniform"}
    with bw.Experiment.create(location, "prices", arms, **WINDOW, **settings) as experiment:
        means = dict.fromkeys(arms, 1000.9) | {"price 27": 1004.1}
        outcomes = {arm: lambda rng, m=m: rng.normal(m, 0.1) for arm, m in means.items()}
        play_traffic(experiment, outcomes, 2, 3000)
    with bw.Experiment.create(location, "retired", 2, **WINDOW) as experiment:
        experiment.archive()
    with (
        serve_in_thread(location, token=TOKEN, root_path="/bandits") as client,
        run_nginx(client.base_url, directory) as url,
    ):
        yield client, url


@pytest.fixture(scope="module", name="browser")
def launch_browser():
    expect.set_options(timeout=120_000)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        yield browser
        browser.close()


@pytest.fixture(name="page")
def open_page(browser):
    """Yield a page, and fail if it raised an error or sent a request to another host."""
    page, errors, urls = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert [
        url for url in urls if not url.removeprefix("blob:").startswith("http://127.0.0.1")
    ] == []


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def sign_in(page, url):
    page.goto(url)
    page.get_by_label("Token").fill(f"{TOKEN} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def reload_data(page):
    """Poll now, as the page does when its tab becomes visible."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


@contextmanager
def submit_dialog(page, name, submit_label=None):
    click_button(page, name)
    dialog = page.get_by_role("dialog")
    yield dialog
    click_button(dialog, submit_label or name)
    expect(dialog).to_have_count(0)


def assert_accessible(page):
    violations = Axe().run(page).response["violations"]
    serious = [one for one in violations if one["impact"] in ("serious", "critical")]
    assert [(one["id"], one["nodes"][0]["html"]) for one in serious] == []


def assert_fits_phone(page):
    page.set_viewport_size(PHONE)
    page.wait_for_function(
        """() => [document.documentElement, ...document.querySelectorAll('.table, pre, dialog')]
            .every((element) => element.scrollWidth <= element.clientWidth)"""
    )


def parse_numbers(text):
    numbers = re.findall(r"-?\d[\d,]*\.?\d*", text.replace("\N{MINUS SIGN}", "-"))
    return [float(number.replace(",", "")) for number in numbers]


def get_arm_row(page, arm):
    return page.locator("#arms tbody tr").filter(has=page.get_by_text(arm, exact=True))


def test_sign_in_and_sign_out(site, page):
    page.goto(site[1])
    page.get_by_label("Token").fill("wrong")
    click_button(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
    assert_accessible(page)
    sign_in(page, site[1])
    expect(page.get_by_role("link", name="prices")).to_be_visible()
    click_button(page, "Sign out")
    expect(page.get_by_role("link", name="prices")).to_have_count(0)
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_results_equal_the_api_and_names_stay_text(site, page):
    client, url = site
    summary = client.get(f"/experiments/{quote(NAME)}").json()
    sign_in(page, f"{url}#{quote(NAME)}")
    expect(page.locator("#headline")).to_have_text(f"{WINNER} is the winner")
    expect(page.locator("#checks")).to_contain_text("Guardrail errors: no significant harm")
    lift = summary["lifts"][WINNER]
    expected_lift = 100 * np.array([lift["relative"], *lift["relative_interval"]])
    headline_lift = parse_numbers(page.locator("#answer .lift").inner_text())
    assert [headline_lift[0], *headline_lift[-2:]] == pytest.approx(expected_lift, abs=0.051)
    for estimate in summary["estimates"]:
        cells = get_arm_row(page, estimate["arm"]).locator("td").all_inner_texts()
        fractions = [summary["probabilities"][estimate["arm"]], estimate["mean"]]
        expected = 100 * np.array([*fractions, *estimate["interval"]])
        assert parse_numbers(f"{cells[0]} {cells[2]}") == pytest.approx(expected, abs=0.051)
        assert parse_numbers(cells[1]) == [estimate["plays"]]
    for name in ("decisions", "pending", "rewarded", "defaulted", "late", "conflicts"):
        expect(page.locator(f"#{name}")).to_have_text(f"{summary[name]:,}")
    holdout_lift = parse_numbers(page.locator("#holdout .lift strong").inner_text())
    assert holdout_lift == pytest.approx(
        [100 * summary["holdout_result"]["lift"]["relative"]], abs=0.051
    )
    expect(page.locator("#history")).to_contain_text("to 10.0%")
    page.get_by_text("By device").click()
    expect(page.get_by_role("heading", name="device = <i>desktop")).to_be_visible()

    for chart in ("lift", "outcome", "volume", "allocation"):
        expect(page.locator(f"#{chart}-chart .trace").first).to_be_attached()
        expect(page.locator(f"#{chart}-chart .shapelayer path")).to_have_count(1)
    page.locator("#outcome-chart").hover()
    expect(page.locator("#outcome-chart .hoverlayer")).to_contain_text("<img src=x>")
    assert page.locator("main img, main b, main i, .chart a").count() == 0
    assert_accessible(page)
    page.emulate_media(color_scheme="dark")
    assert_fits_phone(page)
    assert_accessible(page)

    with page.expect_download() as download:
        click_button(page, "Download log")
    assert "1 it's" in download.value.suggested_filename
    assert bw.evaluate(download.value.path(), control=CONTROL).verdict.winner == WINNER


def test_many_arms_mark_the_winner_and_sort_by_keyboard(site, page):
    sign_in(page, f"{site[1]}#prices")
    winner_row = get_arm_row(page, "price 27")
    expect(winner_row).to_contain_text("winner")
    expect(winner_row).to_be_in_viewport()
    expect(winner_row.locator(".value").first).to_contain_text("1,004.1")
    expect(get_arm_row(page, "price 3").locator(".value").first).to_contain_text("1,000.9")
    page.locator("#arms").get_by_role("button", name="Arm", exact=True).focus()
    for first_arm in ("price 0", "price 29"):
        page.keyboard.press("Enter")
        expect(page.locator("#arms tbody th bdi").first).to_have_text(first_arm)
    page.locator("#arms tbody tr").last.scroll_into_view_if_needed()
    expect(page.locator("#arms thead th").first).to_be_in_viewport()


def test_list_filters_and_unknown_addresses(site, page):
    url = site[1]
    sign_in(page, url)
    names = page.locator("#experiments tbody th")
    expect(names).to_have_text([NAME, "prices"])
    expect(page.locator("#experiments tbody tr").last).to_contain_text(
        re.compile("running.*price 27")
    )
    assert_fits_phone(page)
    assert_accessible(page)
    page.get_by_label("Search").fill("PRI")
    expect(names).to_have_text(["prices"])
    page.get_by_label("Search").clear()
    page.get_by_role("combobox", name="Status").select_option("archived")
    names.get_by_role("link", name="retired").click()
    expect(page.locator("h1")).to_have_text("retired archived")
    for address in ("missing", "%E0%A4", "/other", ".."):
        page.goto(f"{url}#prices")
        expect(page.locator("#arms")).to_be_visible()
        page.goto(f"{url}#{address}")
        expect(page.locator("h1")).to_have_text("Not found")
        expect(page.locator("#arms")).to_have_count(0)


def test_upload_shows_the_report_and_plot(site, page):
    sign_in(page, f"{site[1]}#/evaluate")
    content = b"variant,visitors,conversions\ncontrol,5000,250\n<b>new,5000,400\n"
    file = {"name": "test.csv", "mimeType": "text/csv", "buffer": content}
    page.get_by_label("File", exact=True).set_input_files(file)
    click_button(page, "Evaluate")
    expect(page.locator("#report pre")).to_contain_text(re.compile(r"<b>new.*\+60", re.DOTALL))
    page.wait_for_function("() => document.querySelector('#report img').naturalWidth > 0")
    assert_accessible(page)


def test_life_cycle(store, page):
    with serve_in_thread(store, token=TOKEN) as client:

        def get_summary():
            return client.get("/experiments/shop").json()

        sign_in(page, str(client.base_url))
        expect(page.locator("h1")).to_have_text("Create your first experiment")
        page.get_by_label("Name").fill("shop")
        page.get_by_label("Arms", exact=True).fill("old\nold")
        expect(page.locator("#snippets")).to_contain_text('client.decide("shop"')
        click_button(page, "Create experiment")
        expect(page.get_by_role("alert")).to_contain_text("old")
        assert_fits_phone(page)
        assert_accessible(page)
        page.get_by_label("Arms", exact=True).fill("old\n mid \nnew\n")
        page.get_by_label("Earn the most reward").check()
        click_button(page, "Create experiment")
        expect(page.locator("#headline")).to_have_text("Waiting for the first visitor")
        expected = {
            "arms": ["old", "mid", "new"],
            "control": "old",
            "goal": "reward",
            "window": 3600,
        }
        assert get_summary().items() >= expected.items()

        with submit_dialog(page, "Settings", "Save") as dialog:
            dialog.get_by_label("Floor").fill("7")
            dialog.get_by_label("Fallback arm").select_option(label="old")
            dialog.get_by_text("Guardrails", exact=True).click()
            dialog.get_by_label("New guardrail metric").fill("errors")
            assert_fits_phone(page)
            assert_accessible(page)
        expected = {"floor": 0.07, "fallback": "old", "guardrails": {"errors": "minimize"}}
        assert get_summary().items() >= expected.items()
        assert get_summary()["history"][-1]["details"].keys() == expected.keys()

        colour = get_arm_row(page, "new").locator(".swatch").get_attribute("style")
        with submit_dialog(page, "Add arm") as dialog:
            dialog.get_by_label("Name").fill("a/b?")
        expect(get_arm_row(page, "a/b?")).to_be_visible()
        with submit_dialog(page, "Remove arm") as dialog:
            dialog.get_by_label("Arm", exact=True).select_option(label="mid")
        expect(get_arm_row(page, "mid")).to_contain_text("removed")
        assert get_summary()["arms"] == ["old", "new", "a/b?"]
        assert get_arm_row(page, "new").locator(".swatch").get_attribute("style") == colour

        client.post("/experiments/shop/decisions", json={"key": "user-1"}).raise_for_status()
        with submit_dialog(page, "Delete visitor") as dialog:
            dialog.get_by_label("Visitor key").fill("user-1")
        expect(page.locator("#history")).to_contain_text("Deleted visitors' data (1)")

        status = page.locator("h1 .status")
        with submit_dialog(page, "Pause"):
            assert get_summary()["status"] == "running"
        expect(status).to_have_text("paused")
        click_button(page, "Resume")
        expect(status).to_have_text("running")
        with submit_dialog(page, "Roll out") as dialog:
            dialog.get_by_label("Arm", exact=True).select_option(label="new")
        expect(page.locator("#headline")).to_have_text("new is rolled out to everyone")
        click_button(page, "Archive")
        page.keyboard.press("Enter")  # the focus is on Cancel
        assert get_summary()["status"] == "rolled_out"
        with submit_dialog(page, "Archive"):
            pass
        expect(status).to_have_text("archived")
        with submit_dialog(page, "Delete experiment") as dialog:
            dialog.get_by_role("textbox").fill("other")
            click_button(dialog, "Delete experiment")
            expect(dialog.get_by_role("alert")).to_have_text("The name does not match.")
            dialog.get_by_role("textbox").fill("shop")
        expect(page.locator("h1")).to_have_text("Create your first experiment")
        assert client.get("/experiments/shop").status_code == 404


def test_refresh_keeps_focus_and_selection_and_marks_stale_data(page, tmp_path):
    with serve_in_thread(str(tmp_path / "site.db")) as client:
        client.post("/experiments", json=HERO).raise_for_status()
        page.goto(f"{client.base_url}#hero")
        button = page.get_by_role("button", name="Add arm")
        button.focus()
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#arms tbody th'))")
        client.post("/experiments", json=HERO | {"name": "first"}).raise_for_status()
        client.post("/experiments/hero/decisions").raise_for_status()
        expect(page.locator("#decisions")).to_have_text("1")  # by the page's own timer
        expect(page.locator("#name")).to_have_text("hero")
        expect(button).to_be_focused()
        assert page.evaluate("getSelection().toString()").startswith("a")

        failures = {
            r"proxy.*HTTP 502.*stale": lambda route: route.fulfill(status=502, body="<html>"),
            r"does not respond.*stale": lambda route: route.abort("timedout"),
        }
        for message, handle_request in failures.items():
            page.route("**/experiments/hero", handle_request)
            reload_data(page)
            expect(page.locator("#problem")).to_contain_text(re.compile(message))
            expect(page.locator("#page")).to_have_class("stale")
            page.unroute_all()
        with closing(sqlite3.connect(tmp_path / "site.db", timeout=30)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            reload_data(page)
            expect(page.locator("#problem")).to_contain_text("not accepting writes")
        reload_data(page)
        expect(page.locator("#problem")).to_be_hidden()
        expect(page.locator("#page")).to_have_class("")


@pytest.mark.slow
def test_unanswered_request_times_out_as_stale(site, page):
    sign_in(page, f"{site[1]}#retired")
    expect(page.locator("#arms")).to_be_visible()
    page.route("**/experiments/retired", lambda route: None)
    expect(page.locator("#problem")).to_contain_text("does not respond")


def test_other_origin_can_neither_read_nor_write(site, page):
    with serve_in_thread(":memory:") as client:
        client.post("/experiments", json=HERO).raise_for_status()
        page.goto(f"{site[1]}health")
        script = "([url, options]) => fetch(url, options).then(one => one.type, () => 'blocked')"
        url = str(client.base_url.join("/experiments/hero"))
        assert page.evaluate(script, [url, {}]) == "blocked"
        opaque_post = [f"{url}/decisions", {"method": "POST", "mode": "no-cors"}]
        assert page.evaluate(script, opaque_post) == "opaque"
        assert client.get(url).json()["decisions"] == 0
