import csv
import json
import shutil

import pytest

from tests.runs import metrics

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '<script>document.title = "ran"</script><img src="missing.png">'
FORMULA = "=SUM(1,2)"
PLOTS = ["audit_consistency", "consistency", "cost", "embedding", "order", "position"]
PLOTS += ["position_to_rank"]


@pytest.fixture(scope="module")
def overrides(trained, gold, tmp_path_factory):
    """Markup and formulas stand wherever the data has text."""
    rows = [json.loads(line) for line in (gold / "val.jsonl").read_text().splitlines()]
    for row in rows:
        row |= {"qid": f"={row['qid']}<b>", "query": f"{FORMULA} {MARKUP}", "segment": MARKUP}
        for candidate in row["candidates"]:
            candidate["text"] += f" {MARKUP}"
    file = tmp_path_factory.mktemp("data") / "test.jsonl"
    file.write_text("\n".join(map(json.dumps, rows)))
    offline = ["logger=wandb", "logger.options.mode=offline"]
    return [f"checkpoint={trained / 'model'}", f"data.test={file}", *offline]


@pytest.fixture(scope="module")
def folder(command, overrides, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    lab = ["audit=true", "audit_budget=80", "methods=[{shuffles:2}]"]
    command("evaluate", *overrides, *lab, f"output_dir={folder}")
    return folder


@pytest.mark.skipif(not BROWSER, reason="needs chromium on the PATH")
def test_the_report_stands_alone_in_a_browser_and_shows_markup_as_text(folder, tmp_path):
    from playwright.sync_api import sync_playwright

    address, requests, complaints = (tmp_path / "moved.html").as_uri(), [], []
    shutil.copy(folder / "report.html", tmp_path / "moved.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page = browser.new_context(offline=True, viewport={"width": 400, "height": 800}).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)

        assert (requests, complaints) == ([address], [])
        assert page.locator("script").count() == 0
        assert page.locator("p").first.inner_text() == metrics(folder)["verdict"]
        widths = page.locator("img").evaluate_all("all => all.map(each => each.naturalWidth)")
        assert len(widths) == len(PLOTS)
        assert min(widths) > 0
        assert page.evaluate("document.documentElement.scrollWidth") == 400

        query = page.locator("details").nth(1)
        assert not query.locator("li").first.is_visible()
        query.locator("summary").click()
        assert MARKUP in query.locator("summary").inner_text()
        assert MARKUP in query.locator("li").first.inner_text()


def test_formulas_stay_text_in_the_spreadsheet(folder):
    with (folder / "per_query.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert (rows[0]["qid"], rows[0]["query"]) == ("'=q0<b>", f"'{FORMULA} {MARKUP}")
    mean = sum(float(row["reranked nDCG@10"]) for row in rows) / len(rows)
    assert mean == pytest.approx(metrics(folder)["reranked"]["nDCG@10"])


def uploads(folder):
    (run,) = folder.glob("wandb/offline-run-*")
    return [file for file in run.rglob("*") if file.is_file()]


def test_plots_are_saved_and_uploaded_but_text_only_on_request(
    folder, command, overrides, tmp_path
):
    for suffix in ("png", "pdf"):
        assert sorted(file.stem for file in folder.glob(f"plots/*.{suffix}")) == PLOTS
    assert sum(file.suffix == ".png" for file in uploads(folder)) == len(PLOTS)
    assert any(b"reranked/nDCG@10" in file.read_bytes() for file in uploads(folder))
    assert not any(b"document.title" in file.read_bytes() for file in uploads(folder))

    command("evaluate", *overrides, "logger.upload_text=true", f"output_dir={tmp_path}")
    assert any(b"document.title" in file.read_bytes() for file in uploads(tmp_path))
