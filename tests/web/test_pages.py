import pandas as pd
from playwright.sync_api import expect

from oncourse.web.app import create_app

PHONE = {"width": 360, "height": 740}


def tab_to(page, selector):
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"The keyboard never reaches {selector}")


def test_the_answer_follows_the_form(visit, api, run):
    tab = visit(api)
    page, headline = tab.page, tab.page.locator("#headline")
    expect(page.locator("h1")).to_contain_text("A trial <img src=x")
    expect(headline).to_contain_text("RecommendedFirst line: drug")

    page.get_by_label("Age", exact=True).fill("70")
    page.get_by_label("Marker").select_option("negative")
    expect(page.locator("#recommended")).to_have_text("watch")
    tab.settle()
    row = run.policy.recommend(
        pd.DataFrame([{"age": 70, "marker": "negative", "frail": "no", "ward": "north"}])
    )
    assert float(page.locator(".facts dd").first.inner_text().split()[0]) == round(row["gain"][0], 1)
    expect(page.locator("#why")).to_contain_text("Marker: negative")
    expect(page.locator("#groups")).to_contain_text("died at")

    page.get_by_label("Age", exact=True).fill("")
    expect(headline).to_contain_text("Age is blank and was imputed")
    page.get_by_label("frail").select_option("yes")
    expect(page.locator("#why")).to_contain_text("No drug for the frail")
    page.get_by_label("Ward").select_option(index=0)
    tab.settle()
    assert page.locator("img").count() == 0
    assert (page.url, page.evaluate("localStorage.length + sessionStorage.length")) == (tab.address, 0)


def test_a_bad_value_is_marked_and_takes_the_answer_away(visit, api):
    tab = visit(api)
    page, age = tab.page, tab.page.get_by_label("Age", exact=True)
    age.fill("old")
    expect(age).to_have_attribute("aria-invalid", "true")
    expect(page.locator("[data-field=age] .says")).to_contain_text("'old' is not a plain number")
    for gone in "#recommended", "#grounds", "#what-if", "#similar":
        expect(page.locator(gone)).to_be_hidden()
    assert tab.serious_findings() == []

    age.fill("400")
    expect(page.locator("[data-field=age] .says")).to_contain_text("outside the range")
    expect(page.locator("#headline > :first-child")).to_contain_text("Unlike the cohort in Age")
    expect(page.locator("#options")).to_contain_text("0.0 (the limit)")
    expect(page.locator("#headline")).not_to_contain_text("Gain")


def test_a_later_decision_is_reached_by_keyboard_and_doubt_comes_first(visit, api):
    page = visit(api).page
    tab_to(page, "[name=stage]")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#headline h2")).to_contain_text("maintenance")
    expect(page.locator("#headline > :first-child")).to_contain_text("The options cannot be told apart")
    expect(page.locator("#headline")).not_to_contain_text("Recommended")
    tab_to(page, "[data-field=response] select")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#headline")).to_contain_text("Not eligible for maintenance")


def test_a_fixed_decision_shows_the_same_figure_in_all_four_views(visit, api):
    tab = visit(api)
    page, typical = tab.page, api.post("/api/typical", json={"patient": {}}).json()
    answer = api.post("/api/what-if", json={"patient": typical, "fixed": {"first": "watch"}}).json()
    alive = round(100 * answer["outcomes"][0]["estimate"])
    tab_to(page, "[name=view]")
    tab_to(page, "#fix0")
    page.keyboard.press("End")
    expect(page.locator("[data-view=chart] polyline")).to_have_count(3)
    expect(page.locator("[data-view=chart] tr").nth(2)).to_have_text(f"Your plan{alive}%")
    expect(page.locator("#taken tbody tr").first.locator("td").last).to_have_text("watch")
    assert tab.serious_findings() == []

    page.keyboard.press("Shift+Tab")
    page.keyboard.press("ArrowRight")
    expect(page.locator("[data-view=table] tbody tr:visible").first.locator("td").last).to_contain_text(
        f"{alive}% ("
    )
    page.keyboard.press("ArrowRight")
    expect(page.locator(".people:visible").last.locator(".filled")).to_have_count(alive)
    assert tab.serious_findings() == []
    page.keyboard.press("ArrowRight")
    expect(page.locator("[data-view=words] p:visible").last).to_contain_text(f"about {alive} (")
    assert (tab.printed_pages("A4"), tab.printed_pages("Letter")) == (1, 1)


def test_the_cohort_page_fits_a_phone(visit, api):
    tab = visit(api)
    tab.page.set_viewport_size(PHONE)
    tab.page.locator("#fix0").select_option("watch")
    assert (tab.serious_findings(), tab.sideways_scroll()) == ([], 0)
    tab.page.get_by_label("Marker").select_option("negative")
    expect(tab.page.locator("#peek")).to_have_text("Recommended: watch")
    expect(tab.page.locator("#peek")).to_be_in_viewport()


def test_a_table_is_uploaded_and_its_recommendations_downloaded(visit, api, tmp_path):
    page, path = visit(api).page, tmp_path / "new.csv"
    path.write_text("patient,age,marker,frail,ward\nA,50,positive,no,north\nB,50,negative,no,north\n")
    with page.expect_download() as download:
        page.locator("#upload").set_input_files(path)
    assert list(pd.read_csv(download.value.path())["recommended"]) == ["drug", "watch"]
    path.write_text("patient,age\nA,50\n")
    page.locator("#upload").set_input_files(path)
    expect(page.locator("#upload-says")).to_contain_text("no column 'marker'")


def test_the_report_and_the_api_are_a_click_away(visit, api):
    tab = visit(api)
    with tab.page.expect_popup() as report:
        tab.page.get_by_role("link", name="Full report").click()
    expect(report.value.locator(".verdict").first).to_contain_text("better than usual care")
    assert visit(api, "docs").serious_findings() == []


def test_the_token_is_typed_or_taken_from_the_printed_address(visit, serving, run_folder):
    token = "a-token-for-these-tests"
    with serving(create_app(run_folder, token)) as client:
        tab = visit(client)
        tab.page.get_by_label("Token").fill("a guess")
        tab.page.keyboard.press("Enter")
        expect(tab.page.locator("#says")).to_have_text("That is not the token.")
        assert tab.serious_findings() == []
        tab = visit(client, f"#token={token}")
        expect(tab.page.locator("#recommended")).to_have_text("drug")
        tab.settle()
        assert token not in tab.page.url + "".join(tab.requests)


def test_doses_are_added_changed_and_removed_by_keyboard(visit, dosing_api):
    tab = visit(dosing_api)
    page, yours = tab.page, tab.page.locator("#arm-yours")
    expect(page.locator("#curves polyline")).to_have_count(4)
    expect(yours.locator("b")).to_have_text(page.locator("#arm-standard b").inner_text())

    tab_to(page, "[data-path='schedule.0.doses.chemo']")
    page.keyboard.type("2.5")
    expect(page.locator("#row0-says")).to_contain_text("More than 2 standard doses of chemo in one dose")
    expect(page.locator("#lanes .broken")).to_have_count(1)
    assert tab.serious_findings() == []
    tab_to(page, "#rows button")
    page.keyboard.press("Enter")
    expect(yours).to_contain_text("7 doses")
    expect(page.locator("#lanes .broken")).to_have_count(0)

    page.keyboard.press("Enter")
    expect(yours).to_contain_text("8 doses")
    page.keyboard.type("90")
    expect(page.locator("#row7-says")).to_contain_text("before day 56")
    expect(yours.locator("b")).to_have_text("–")

    page.get_by_role("button", name="plan", exact=True).click()
    tab.settle()
    assert yours.inner_text().split("\n")[2:] == page.locator("#arm-plan").inner_text().split("\n")[2:]
    assert (tab.printed_pages("A4"), tab.printed_pages("Letter")) == (1, 1)


def test_a_dose_is_dragged_and_the_dosing_page_fits_a_phone(visit, dosing_api):
    tab = visit(dosing_api)
    page = tab.page
    first, second = (page.locator(".dose").nth(k).bounding_box() for k in (0, 1))
    day, y = (second["x"] - first["x"]) / 7, second["y"] + second["height"] / 2
    page.mouse.move(second["x"] + 6, y)
    page.mouse.down()
    page.mouse.move(second["x"] + 6 - 5 * day, y, steps=3)
    page.mouse.up()
    expect(page.get_by_label("Day of dose 2")).to_have_value("2")
    expect(page.locator("#limits")).to_contain_text("Day 2: Less than 72 hours")
    tab.settle()
    assert page.locator(".dose").first.bounding_box() == first, "the chart must not move under the pointer"
    page.mouse.click(second["x"] + 6 + 3 * day, y)
    expect(page.get_by_label("Day of dose 3")).to_have_value("10")

    page.set_viewport_size(PHONE)
    page.locator("[data-field=T] input[type=text]").fill("1e11")
    expect(page.locator("#problems")).to_contain_text("Tumour is far outside")
    assert (tab.serious_findings(), tab.sideways_scroll()) == ([], 0)
    page.locator("[data-field=T] input[type=text]").fill("-5")
    expect(page.locator("[data-field=T] .says")).to_contain_text("negative")
    expect(page.locator("#curves polyline")).to_have_count(0)
