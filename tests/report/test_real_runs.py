"""The report of the ten Mini-Dev runs, in a browser."""

from playwright.sync_api import expect

import gate
import nlsql

from browsing import visit
from support import gate_cli, read_csv


def listed(page):
    page.locator("#list .more").evaluate("more => { while (!more.hidden) more.click() }")
    return page.locator("#list .item").evaluate_all("items => items.map(item => item.dataset.id)")


def test_filter_open_label_download_and_gate(page, mini_dev_report, mini_dev_runs):
    visit(page, mini_dev_report).select_option("#run", "gpt-4")
    headline = page.locator("[data-run]:visible .headline")
    for text in ("59.3%", "51.0 to 67.1%", "Not release-ready", "53 unlabelled pairs"):
        expect(headline).to_contain_text(text)

    headline.get_by_text("57 lost").click()
    page.locator('#list [data-id="1334"]').click()
    expect(page.locator(".pred tr.marked").first).to_contain_text("'Trent Smith'")
    expect(page.locator(".pred mark.line").first).to_contain_text("||")
    page.select_option("[name=slice]", "database:student_club")
    page.fill("[name=search]", "ILLINOIS full name")
    page.reload()
    expect(page.locator("#found")).to_have_text("1 of 140 questions")
    expect(page.locator("[name=outcome]")).to_have_value("lost")
    assert listed(page) == ["1334"]

    page.get_by_role("link", name="Review", exact=True).click()
    page.fill("#reviewer", "model")
    for key in ("Enter", "a", "c", "n"):
        page.keyboard.press(key)
    expect(page.locator("#progress")).to_have_text("3 of 53 labelled")
    with page.expect_download() as download:
        page.keyboard.press("d")
    download.value.save_as("labels.csv")

    run = mini_dev_runs["gpt-4"]
    # The page asks first about what is new since the run before.
    earlier = list(mini_dev_runs.values())[list(mini_dev_runs).index("gpt-4") - 1]
    queue = ("--baseline", earlier, "--write-unlabelled", "todo.csv")
    before = gate_cli("--responses", run, *queue, "--format", "json")
    flags = ("--labels", "labels.csv", "--require-release-ready", "--format", "json")
    after = gate_cli("--responses", run, *flags)
    moved = {"unlabelled": -3, "allowed": 1, "critical_rejected": 1, "no_data": 1, "stale": 0}
    assert {key: after.json[key] - before.json[key] for key in moved} == moved
    assert (after.code, after.err) == (1, "")
    for label, asked in zip(read_csv("labels.csv"), read_csv("todo.csv")[:3], strict=True):
        assert all(label[key] == asked[key] for key in ("question_id", "sql", "seen"))
        assert label["labelled_by"] == "model"


def test_the_filters_agree_with_the_commands(page, mini_dev_report, mini_dev_runs):
    base, name = list(mini_dev_runs)[-2:]
    run = mini_dev_runs[name]
    change, diagnosis = nlsql.compare(mini_dev_runs[base], run), nlsql.diagnose(run)
    bucket = max(diagnosis.buckets, key=lambda bucket: min(bucket.losses, bucket.wins))
    cause, losses = next(iter(diagnosis.causes.items()))
    for query, expected in {
        "outcome=match": nlsql.score(run).matched,
        "verdict=unlabelled": gate.check(run).counts.unlabelled,
        f"tag={bucket.tag}&outcome=lost": bucket.losses,
        f"tag={bucket.tag}&outcome=match": bucket.wins,
        f"tag=cause:{cause}": losses,
    }.items():
        visit(page, mini_dev_report, f"#questions?{query}")
        expect(page.locator("#found")).to_have_text(f"{expected} of 140 questions")
        assert len(listed(page)) == expected
    visit(page, mini_dev_report, "#overview")
    row = page.locator(".lifts").first.locator("tr.current")
    row.locator("td a").nth(1).click()
    expect(page.locator("#found")).to_have_text(f"{len(change.broken)} of 140 questions")
    assert listed(page) == change.broken


def test_the_grids_lead_to_a_runs_answer(page, mini_dev_report):
    visit(page, mini_dev_report, "#grid?search=1334")
    expect(page.locator(".sheet tbody tr").first.locator(".sign")).to_have_count(10)
    page.locator('.sheet a[title^="gpt-4-32k · match"]').first.click()
    expect(page.locator("#detail .chip[aria-current]")).to_have_text("✓gpt-4-32k")
    visit(page, mini_dev_report, "#overview")
    page.locator(".map svg").first.click(position={"x": 1, "y": 5})
    expect(page.locator("#detail .chip .match")).to_have_count(10)


def test_no_view_is_wider_than_a_phone(page, mini_dev_report):
    page.set_viewport_size({"width": 360, "height": 740})
    for view in ("overview", "questions", "grid", "review"):
        visit(page, mini_dev_report, f"#{view}?question=1334")
        expect(page.locator(f"#{view}")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
