"""The console, in headless Chromium. TANDEM_SCREENSHOTS names a folder for screenshots."""

import json
import re

import pytest
from console_fixtures import (
    GIVE_FILE,
    HOSTILE,
    MARKDOWN,
    PHONE,
    browser,
    press,
    say,
    scripted,
    visit,
)
from image_cases import start_image
from image_fixtures import LCM, SD1
from mock_hub import REPO
from model_runs import miniature
from pictures import SEEING, noise, saved, turn
from PIL import Image
from playwright.sync_api import expect
from recordings import TINY, needs_recordings
from servers import Gateway, Server

__all__ = ["browser", "scripted", "visit"]


def test_an_answer_streams_as_markdown_and_all_text_stays_text(visit, scripted):
    page = visit(scripted)
    answer = say(page, HOSTILE)
    expect(answer.locator("pre")).to_have_text("<b>**not bold**</b>")
    expect(answer).not_to_contain_text("The end.")
    scripted.go_on.set()
    expect(answer).to_have_attribute("aria-busy", "false")
    parts = {"h3": ["Title"], "strong": ["bold"], "em": ["slanted"], "ol ul li": ["inner"]}
    parts |= {
        "a": ["a link", "a picture"],
        "td": ["1", "2"],
        "blockquote math msub": ["a1", "b1"],
        ".block mfrac msup": ["x2"],
        "pre .hljs-name": ["b", "b"],
        "details div": [HOSTILE],
    }
    for selector, texts in parts.items():
        expect(answer.locator(selector)).to_have_text(texts)
    expect(page.locator("article.user")).to_have_text(HOSTILE)
    expect(page.get_by_label("Model").locator("option")).to_have_text(["m", "<i>n</i>"])
    expect(page.locator("main img, main script, main b")).to_have_count(0)


def test_markdown_keeps_every_character_and_survives_any_nesting(visit, scripted):
    page = visit(scripted)

    def html_of(text):
        return page.evaluate(
            """async (text) => {
              const box = document.createElement("div");
              box.append(...(await import("./console/markdown.js")).markdown(text));
              return box.innerHTML.replaceAll(' target="_blank" rel="noreferrer"', "");
            }""",
            text,
        )

    cases = {
        "a < b && `'<&lt;>'` \\<": (
            "<p>a &lt; b &amp;&amp; <code>'&lt;&amp;lt;&gt;'</code> &lt;</p>"
        ),
        "<div>\n**bold**": "<p>&lt;div&gt;\n<strong>bold</strong></p>",
        "<http://a/?b&c>": '<p><a href="http://a/?b&amp;c">http://a/?b&amp;c</a></p>',
        "<javascript:alert(1)>": "<p>&lt;javascript:alert(1)&gt;</p>",
        "[a][1]\n\n[1]: data:text/html,b": "<p>[a][1]</p>",
        "![](http://a/b.png)": '<p><a href="http://a/b.png">http://a/b.png</a></p>',
        "3. [x] done": '<ol start="3"><li><p>☑ done</p></li></ol>',
        "```\nstill *open*": (
            '<div class="code"><pre tabindex="0"><code>still *open*</code></pre>'
            '<button type="button">Copy</button></div>'
        ),
        "$5 and $6, or US$7": "<p>$5 and $6, or US$7</p>",
    }
    assert {text: html_of(text) for text in cases} == cases
    for depth in (100, 20_000):
        html = html_of(">" * depth + " deep")
        assert "deep" in html and html.count("<blockquote>") < 30


def test_the_keyboard_reaches_settings_and_stops_an_answer(visit, scripted):
    page = visit(scripted)
    expect(page.get_by_role("textbox", name="Message", exact=True)).to_be_focused()
    for key in [*["Shift+Tab"] * 4, "Enter", *"Terse", "Tab", *"0.5", "Enter"]:
        page.keyboard.press(key)
    page.reload()
    answer = say(page, "One")
    expect(answer).to_contain_text("quoted")
    page.keyboard.press("Escape")
    expect(answer.locator("footer")).to_have_text("Stopped")
    expect(page.locator("#workers td").nth(2)).to_have_text("0")

    scripted.go_on.set()
    expect(say(page, "Two")).to_contain_text("The end.")
    body = json.loads(scripted.calls[-1].body)
    assert [message["content"] for message in body["messages"]] == ["Terse", "One", MARKDOWN, "Two"]
    assert body["temperature"] == 0.5
    page.get_by_role("button", name="New chat").press("Enter")
    expect(page.locator("article")).to_have_count(0)


def test_it_asks_for_a_key_and_shows_a_refusal(visit, serve):
    with serve("--api-key", "secret") as server:
        page = visit(server)
        expect(page.get_by_role("alert")).to_contain_text("needs an API key")
        page.get_by_role("button", name="Settings").click()
        page.keyboard.type("secret\n")
        expect(page.get_by_role("alert")).to_be_hidden()
        page.locator("#prompt").fill("a" * 2000)
        expect(say(page, "")).to_contain_text("maximum context length")
        expect(page.locator("#prompt")).to_have_value("a" * 2000)
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")


def test_the_dashboard_follows_a_gateways_workers(tandem, visit, serve):
    with (
        serve("--draft-tokens", 4) as one,
        serve("--grpc-port", 0) as other,
        Gateway(tandem, [one, other.by_grpc]) as gateway,
    ):
        page = visit(gateway)
        expect(page.locator("#workers td:last-child")).to_have_text(["0%", "0%"])
        ask = {"model": "m", "prompt": "ab" * 30, "max_tokens": 40, "temperature": 0}
        usages = [gateway.client.completions.create(**ask).usage for _ in range(4)]
        cached = sum(usage.prompt_tokens_details.cached_tokens for usage in usages)
        share = 100 * cached / sum(usage.prompt_tokens for usage in usages)
        expect(page.locator(".tile strong")).to_have_text([re.compile(r"^[\d,.]+$")] * 6)
        expect(page.locator(".tile", has_text="Cache hits")).to_contain_text(f"{share:.1f}%")
        other.kill()
        expect(page.locator("#workers .down")).to_have_count(1)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_either_scheme(visit, scripted, scheme):
    scripted.go_on.set()
    page = visit(scripted, color_scheme=scheme, **PHONE)
    expect(say(page, "x" * 200)).to_contain_text("The end.")
    for view, control in [("Dashboard", "#tiles"), ("History", "#search"), ("Chat", "#send")]:
        page.get_by_role("button", name=view, exact=True).tap()
        expect(page.locator(control)).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    background = {"light": "rgb(255, 255, 255)", "dark": "rgb(20, 23, 26)"}[scheme]
    expect(page.locator("body")).to_have_css("background-color", background)


def test_it_draws_edits_and_stops_beside_a_chat(visit, tandem, serve, tmp_path):
    with (
        serve() as text,
        Server(tandem, SD1, "-t", 1, "--served-model-name", "sd", "--size", "256x256") as painter,
        Gateway(tandem, [text, painter]) as gateway,
    ):
        page = visit(gateway)
        page.get_by_role("button", name="Images").click()
        expect(page.locator("#model option")).to_have_text(["sd"])
        page.get_by_text("Options").click()

        def draw(prompt, **options):
            for label, value in options.items():
                page.locator("#image-form").get_by_label(label).fill(value)
            page.get_by_label("Description").fill(prompt)
            page.get_by_label("Description").press("Enter")
            return page.locator("article.generated").last

        picture = draw("a", Steps="200")
        expect(picture.locator("footer")).to_contain_text("of 201")
        page.keyboard.press("Escape")
        expect(picture.locator("footer")).to_have_text("Stopped")
        expect(draw("a", Size="65x64").locator("footer")).to_contain_text("multiple of 8")

        start_image(72, 64).save(tmp_path / "start.png")
        page.get_by_label("Start from").set_input_files(tmp_path / "start.png")
        expect(draw("a", Size="", Steps="3").locator("footer")).to_contain_text("72\u00d764")
        page.get_by_label("Start from").set_input_files([])

        picture = draw(HOSTILE, Seed="9")
        expect(picture.locator("footer")).to_contain_text("seed 9")
        expect(picture.get_by_alt_text(HOSTILE)).to_have_js_property("naturalWidth", 256)
        with page.expect_download() as saved:
            picture.get_by_role("link", name="Save").click()
        assert json.loads(Image.open(saved.value.path()).text["tandem"])["prompt"] == HOSTILE
        assert painter.metric("tandem:image_cancellations_total") == 1


def test_an_image_model_alone_opens_on_its_tab_and_fits_a_phone(visit, tandem):
    with Server(tandem, LCM, "-t", 1, "--size", "512x512", "--steps", 1) as painter:
        page = visit(painter, color_scheme="dark", **PHONE)
        page.get_by_label("Description").fill("a red cat")
        expect(page.get_by_role("button", name="Chat", exact=True)).to_be_hidden()
        page.get_by_role("button", name="Draw").tap()
        expect(page.get_by_role("link", name="Save")).to_be_in_viewport()
        assert page.evaluate("document.documentElement.scrollWidth") == 375


@needs_recordings
def test_the_microphone_dictates_a_message(tandem, hub_model, visit):
    with Server(tandem, miniature("llama"), hub_model(TINY)) as server:
        page = visit(server)
        page.get_by_role("button", name="Speak").click()
        expect(page.locator("#chat-status")).to_contain_text("Recording")
        page.wait_for_timeout(7000)  # The clip goes round twice.
        page.get_by_role("button", name="Speak").click()
        expect(page.locator("#prompt")).to_have_value(re.compile("might", re.I))
        expect(page.locator("#model option")).to_have_count(1)


def test_images_are_attached_pasted_and_dropped(visit, serve):
    def give(kind, name, content, media_type="image/png"):
        page.locator("#prompt").evaluate(GIVE_FILE, [kind, name, media_type, list(content)])

    files = [saved(noise(60, 40, seed)) for seed in range(4)]
    with serve(model=SEEING / "qwen3-vl") as server:
        page = visit(server)
        with page.expect_file_chooser() as chooser:
            page.locator("#attach").click()
        chooser.value.set_files({"name": HOSTILE, "mimeType": "image/png", "buffer": files[0]})
        give("paste", "pasted.png", files[1])
        give("drop", "dropped.png", files[2])
        give("drop", "wrong.png", files[3])
        give("drop", "a.pdf", b"%PDF-1.4", "application/pdf")
        expect(page.locator("#chat-status")).to_contain_text("a.pdf is neither an image nor text")
        page.get_by_role("button", name="Remove wrong.png").click()
        with page.expect_request("**/chat/completions") as sent:
            answer = say(page, "Hi")
        assert sent.value.post_data_json["messages"] == [turn(*files[:3], "Hi")]
        expect(answer).to_have_attribute("aria-busy", "false")
        assert server.metric("tandem:images_encoded_total") == 3
        shown = page.locator("article.user img")
        assert shown.evaluate_all("images => images.map(one => one.naturalWidth)") == [60] * 3
        expect(page.locator("#attachments img")).to_have_count(0)
        give("paste", "next.png", files[3])


def test_the_dashboard_plots_what_learning_has_gained(visit, serve, tmp_path):
    rounds = [{"expected_speedup": 1 + each / 10, "taken_up": each % 3 > 0} for each in range(10)]
    (tmp_path / "rounds.json").write_text(json.dumps({"version": 1, "rounds": rounds}))
    with serve("--learn", tmp_path) as server:
        expect(visit(server).locator("#learning")).to_contain_text("1.80×6 of 10 drafts")


@pytest.mark.parametrize("device", [{}, PHONE | {"color_scheme": "dark"}], ids=["wide", "phone"])
def test_models_are_downloaded_loaded_and_removed(visit, machine, device):
    def download(name):
        page.locator("#pull input").fill(name)
        press(page, "Download")
        return page.locator("#model-status")

    with machine.serve("--admin-api-key", "boss") as server:
        page = visit(server, **device)
        expect(download(REPO)).to_contain_text("Enter it under Settings")
        press(page, "Settings")
        page.get_by_label("Admin key").fill("boss")
        press(page, "Done")
        expect(download(HOSTILE)).to_contain_text("was not found")
        expect(download(REPO)).to_have_text(f"{REPO} is ready.")
        row = page.locator("#model-list li")
        press(page, "Load")
        expect(row.locator(".up")).to_have_text("loaded")
        press(page, "Unload")
        expect(row).to_contain_text("unloaded")
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, "Remove")
        expect(row).to_have_count(0)
        assert machine.names() == []
        machine.fill()
        press(page, "Models")
        expect(row).to_have_count(4)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
