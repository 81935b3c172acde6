import json
import socket
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from io import BytesIO

import pandas as pd
import pytest
import uvicorn
from playwright.sync_api import expect

import elsewise as ew
from elsewise.app.server.api import create_app
from elsewise.app.server.gate import Limits

from ...images import planted
from .markup import COLUMN, MARKUP, VALUE

# The scores are 0.73, 0.03, 0.80 and 0.77, and the cut-off is 0.7.
QUEUE = pd.DataFrame(
    {
        "claim_id": ["007", MARKUP, "=1+1", "0070"],
        "kind": [VALUE, "plain", VALUE, VALUE],
        COLUMN: [69, 9, 90, 81],
        "note": ["rang twice", VALUE, "", "new"],
    }
)


@pytest.fixture
def serve(page):
    """Opens the workbench of a server that listens on a free port of this machine."""

    def serve(explainer, token=None, rows=3):
        listener = running.enter_context(socket.create_server(("127.0.0.1", 0)))
        worker, thread = (running.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        app = create_app(explainer, worker, Limits(rows, 200_000, 64, token))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread.submit(server.run, [listener])
        running.callback(setattr, server, "should_exit", True)
        page.home = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        page.goto(page.home)
        return page

    with ExitStack() as running:
        yield serve
        expect(page.locator("[aria-busy], #scoring:visible")).to_have_count(0)


def load(page, content, name="queue.csv"):
    page.set_input_files("#files", {"name": name, "mimeType": "text/csv", "buffer": content})


def downloaded(page, group, button):
    with page.expect_download() as download:
        page.locator(f"#download-{group}").get_by_role("button", name=button).press("Enter")
    return download.value.path().read_text()


def tab_to(page, selector):
    for _ in range(40):
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {selector}")


def test_a_queue_is_sorted_filtered_searched_and_downloaded(serve, table, caplog):
    page = serve(table)
    names = page.locator("#entries b")
    page.select_option("#wanted", label="fine")
    load(page, QUEUE.to_csv(index=False, sep=";").encode("utf-16"))
    expect(names).to_have_text(["=1+1", "0070", "007", MARKUP])
    expect(page.locator("#entries .figure")).to_have_text(["80%", "77%", "73%", "3%"])
    page.select_option("#reason", label="kind (3)")
    page.fill("#search", "007")
    expect(names).to_have_text(["007", "0070"])
    expect(page.locator("#others")).to_contain_text("rang twice")
    page.reload()
    expect(names).to_have_text(["007", "0070"])
    expect(page.locator("#scoring")).to_be_hidden()
    own = table.explain(QUEUE.iloc[[0, 3]], "fine", names=["007", "0070"])
    assert downloaded(page, "list", "JSON") == own.to_json()
    assert downloaded(page, "case", "Notice") == own[0].notice() + "\n"

    page.click("#clear")
    # Four rows need two requests here.
    shown = pd.read_csv(BytesIO(downloaded(page, "list", "CSV").encode()), dtype=str)
    assert shown.claim_id.tolist() == ["'=1+1", "0070", "007", MARKUP]
    assert shown.reason_1.fillna("").tolist() == ["kind"] * 3 + [""]
    page.locator("#download-list").get_by_role("button", name="Report").click()
    expect(page.locator("#problem")).to_contain_text("holds 3 cases")

    load(page, QUEUE.assign(**{COLUMN: "SECRET"}).to_csv(index=False).encode(), "bad.csv")
    expect(page.locator("#remarks")).to_contain_text("bad.csv, line 2: 'SECRET'")
    expect(names).to_have_count(4)
    load(page, QUEUE.assign(kind="SECRET").to_csv(index=False).encode(), "new.csv")
    expect(page.locator("#remarks")).to_contain_text(
        "new.csv, line 2: 'SECRET' in column 'kind' is a category"
    )
    assert "SECRET" not in caplog.text


def test_token_what_if_and_locks_by_keyboard_alone(serve, table):
    page = serve(table, token="sésame")
    keys, result = page.keyboard, page.locator("#result")
    for token, outcome in (("open", "#refusal"), ("sésame", "#empty")):
        expect(page.locator("#token")).to_be_focused()
        keys.type(f"{token}\n")
        expect(page.locator(outcome)).to_be_visible()
    tab_to(page, "#files")
    load(page, QUEUE.to_csv(index=False).encode())
    expect(page.locator("#card")).to_contain_text("=1+1")
    expect(page.locator("#mixed")).to_be_visible()
    tab_to(page, "#entries button")
    keys.press("ArrowDown")
    expect(page.locator("#card")).to_contain_text("Row 0070")
    expect(page.locator("#values input[type=number]")).to_have_value("81")

    tab_to(page, "[data-lock]")
    first = page.locator(":focus").get_attribute("data-lock")
    keys.press("Enter")
    (other,) = {COLUMN, "kind"} - {first}
    expect(page.locator("#card [data-lock]")).to_have_attribute("data-lock", other)
    tab_to(page, "[data-try]")
    keys.press("Enter")
    answer = table.explain(QUEUE[3:], freeze=[first])[0].answers[0]
    expect(result).to_contain_text(f'It would be "fine" ({answer.score:.0%}')
    page.locator("#reset").press("Enter")

    tab_to(page, "#values input[type=number]")
    keys.type("99")
    expect(result).to_contain_text("77% → 83%")
    expect(result).to_contain_text(f"{COLUMN} is 99")
    expect(page.locator("#edited")).to_contain_text("Row 0070, as edited,")
    keys.type("e")
    expect(result).to_contain_text("needs a number")


def test_rules_audit_and_shared_actions(serve, table):
    page = serve(table, rows=300)
    labels = ["fine"] * 300
    load(page, table.data.assign(truth=labels).to_csv(index=False).encode())
    page.select_option("#wanted", label="fine")
    expect(page.locator("#outcome option")).to_have_count(3)
    flagged = int((table.what_if(table.data, {}).outcome == MARKUP).sum())
    page.get_by_role("link", name="Shared actions").click()
    expect(page.locator("#actions h1")).to_contain_text(f'{flagged} of {flagged} rows to "fine"')
    page.get_by_role("link", name="Audit").click()
    page.select_option("[name=label]", "truth")
    expect(page.locator(".confusion tr").nth(1)).to_contain_text(str(300 - flagged))
    assert json.loads(downloaded(page, "audit", "JSON"))["confusion"]["counts"][0] == [300 - flagged, flagged]
    page.get_by_role("link", name="Rules").click()
    expect(page.locator("#rules .rule")).to_have_count(3)
    assert downloaded(page, "rules", "SQL") == table.rules().to_sql()


def test_a_plain_score_on_a_phone_with_integers_that_a_browser_would_round(serve):
    large = 2**53 + 1
    rows = pd.DataFrame({"size": range(100), "account": [large, large + 2] * 50})
    page = serve(ew.TableExplainer(lambda x: 10.0 * x["size"] + 5 * (x.account == large), rows))
    page.set_viewport_size({"width": 390, "height": 700})
    load(page, f"size,account\n3,{large}\n".encode())
    page.locator("#entries button").click()
    expect(page.locator("#list")).to_be_hidden()
    expect(page.locator("#result .now")).to_contain_text("It is 35.0")
    page.locator("#low").fill("500")
    page.keyboard.press("Enter")
    expect(page.locator("#card")).to_contain_text("the target is 500 or more")
    page.go_back()
    expect(page.locator("#list")).to_be_visible()


def test_images_are_scored_hidden_and_their_concepts_renamed(serve, vision):
    page = serve(ew.ImageExplainer(vision.state))
    files = {"broken.png": b"no picture"}
    for name, marks in ((f'{MARKUP}".png', [(planted.RED, 8, 8, 7)]), ("clean.png", [])):
        planted.scene(1, marks).save(file := BytesIO(), "PNG")
        files[name] = file.getvalue()
    page.set_input_files(
        "#files", [{"name": n, "mimeType": "image/png", "buffer": b} for n, b in files.items()]
    )
    expect(page.locator("#entries .outcome:visible")).to_have_text(["marked", "clean"])
    expect(page.locator("#entries li").last).to_contain_text("no readable image")
    expect(page.locator("#card h3")).to_contain_text(f'{MARKUP}".png')
    expect(page.locator("#card img")).to_have_count(2)

    upload = {
        "image": {"name": "a.png", "mimeType": "image/png", "buffer": files["clean.png"]},
        "swap": "true",
    }
    assert "needs --swap" in page.request.post(f"{page.home}explain", multipart=upload).json()["detail"]

    page.get_by_label(f"Hide {VALUE}").press("Space")
    expect(page.locator("#result")).to_contain_text('It would be "clean"')
    page.click("#reset")
    expect(page.locator("#result")).to_contain_text('It is "marked"')
    frame = page.locator("#canvas").bounding_box()
    page.mouse.move(frame["x"] + 2, frame["y"] + 2)
    page.mouse.down()
    page.mouse.move(frame["x"] + frame["width"] / 3, frame["y"] + frame["height"] / 3)
    page.mouse.up()
    expect(page.locator("#result")).to_contain_text('It would be "clean"')
    shown = pd.read_csv(BytesIO(downloaded(page, "list", "CSV").encode()))
    assert shown.set_index("image").status[[f'{MARKUP}".png', "broken.png"]].tolist() == ["found", "error"]

    page.get_by_role("link", name="Rules").click()
    page.get_by_label("The name of concept c1").fill("red mark")
    page.keyboard.press("Enter")
    expect(page.locator("#rules .rule").first).to_contain_text('"red mark"')
    assert tomllib.loads(downloaded(page, "rules", "Names"))["concepts"]["c1"] == "red mark"
    page.get_by_role("link", name="Queue").click()
    expect(page.locator("#entries li").first).to_contain_text("red mark")


def test_the_prefilled_request_of_docs_succeeds_with_no_other_host(serve, table):
    page = serve(table)
    page.get_by_role("link", name="The routes behind this page").click()
    for route in ("explain_explain", "what_if_what_if"):
        block = page.locator(f"#operations-default-{route}_post")
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Execute").click()
        expect(block.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")
    page.goto(page.home)
    page.click("#made-up")
    expect(page.locator("#card")).to_contain_text("Row made-up is scored")
