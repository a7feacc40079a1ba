"""The console, in headless Chromium. TANDEM_SCREENSHOTS names a folder for screenshots."""

import json
import os
import re
import shutil
import threading

import pytest
from image_cases import start_image
from image_fixtures import LCM, SD1
from mock_hub import REPO
from model_runs import miniature
from pictures import SEEING, noise, saved, turn
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from recordings import CLIPS, TINY, needs_recordings
from servers import Gateway, Server
from stand_ins import StandIn

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
MARKDOWN = f"""# Title
Some **bold**, *slanted*, snake_case_name and `<code>` text. {HOSTILE}

1. one
   - inner
2. [a link](https://example.com/) [no link](javascript:alert(1)) ![a picture](https://example.com/a.png)

| a | b |
|---|---|
| 1 | 2 |

> quoted $a_1 < b_1$

$$
\\frac{{x^2}}{{\\sqrt{{y}}}} \\href{{https://example.com/}}{{z}}
$$

```html
<b>**not bold**</b>
```"""
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        # It can reach nothing but our servers.
        flags = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        if CLIPS:
            flags += ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
            flags += [f"--use-file-for-fake-audio-capture={CLIPS[4]}"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def visit(browser, request):
    """visit(server) is a page, which must ask nothing of anyone else, and raise no error."""
    pages, faults = [], []

    def open_page(server, **options):
        page = browser.new_context(**options).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda asked: (
                asked.url.removeprefix("blob:").startswith(server.url) or faults.append(asked.url)
            ),
        )
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        page.goto(server.url)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        if folder := os.environ.get("TANDEM_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{request.node.name}.png")
        assert page.title() == "tandem"
        page.context.close()
    assert faults == []


@pytest.fixture
def scripted(tandem):
    """A gateway whose model reasons, writes MARKDOWN, and ends when `go_on` is set."""

    def script(call):
        def send(delta, finish=None):
            chunk = {"choices": [{"delta": delta, "finish_reason": finish}]}
            call.send(f"data: {json.dumps(chunk)}\n\n".encode())

        call.start_stream()
        send({"reasoning_content": HOSTILE})
        for start in range(0, len(MARKDOWN), 7):
            send({"content": MARKDOWN[start : start + 7]})
        gateway.go_on.wait(120)
        send({"content": "\nThe end."}, "stop")
        call.send(b"data: [DONE]\n\n")
        call.send(b"")

    with StandIn(script, models=["m", "<i>n</i>"]) as worker, Gateway(tandem, [worker]) as gateway:
        gateway.go_on, gateway.calls = threading.Event(), worker.calls
        yield gateway
        gateway.go_on.set()


def say(page, text):
    expect(page.get_by_label("Model").locator("option")).not_to_have_count(0)
    page.get_by_role("textbox", name="Message", exact=True).focus()
    page.keyboard.type(text)
    page.keyboard.press("Enter")
    return page.locator("article.assistant").last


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


GIVE_FILE = """(target, [kind, name, type, bytes]) => {
  const data = new DataTransfer();
  data.items.add(new File([new Uint8Array(bytes)], name, { type }));
  const options = { bubbles: true, cancelable: true };
  target.dispatchEvent(kind === "paste"
    ? new ClipboardEvent(kind, { ...options, clipboardData: data })
    : new DragEvent(kind, { ...options, dataTransfer: data }));
}"""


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


def press(page, name, index=-1):
    page.get_by_role("button", name=name, exact=True).nth(index).click()


def answered(page, text):
    answer = say(page, text)
    expect(answer).to_have_attribute("aria-busy", "false")
    return answer


def contents_sent(gateway):
    return [message["content"] for message in json.loads(gateway.calls[-1].body)["messages"]]


def test_chats_are_saved_searched_exported_and_deleted(visit, scripted):
    scripted.go_on.set()
    page = visit(scripted)
    answered(page, HOSTILE)
    press(page, "New chat")
    answered(page, "Pears")
    page.reload()
    expect(page.locator("article.user")).to_have_text(["Pears"])
    press(page, "History")
    names = page.locator("#chat-list .name")
    expect(names).to_contain_text(["Pears", HOSTILE])
    with page.expect_download() as exported:
        press(page, "Export all")
    chats = json.loads(exported.value.path().read_text())["chats"]
    assert [chat["messages"][0]["content"] for chat in chats] == ["Pears", HOSTILE]
    page.get_by_label("Search your chats").fill("ONERROR slanted")
    expect(names).to_have_count(2)
    page.get_by_label("Search your chats").fill("pears slanted")
    expect(names).to_have_count(1)
    with page.expect_download() as exported:
        press(page, "Export")
    assert (
        exported.value.path()
        .read_text()
        .startswith(f"## You\n\nPears\n\n## Assistant\n\n{MARKDOWN}")
    )
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Delete")
    expect(names).to_have_count(0)
    page.get_by_label("Search your chats").fill("")
    names.click()
    answered(page, "More")
    assert contents_sent(scripted)[::2] == [HOSTILE, "More"]


def test_two_tabs_lose_nothing_of_one_chat(visit, scripted):
    scripted.go_on.set()
    page = visit(scripted)
    answered(page, "One")
    other = page.context.new_page()
    other.goto(scripted.url)
    press(other, "History")
    other.locator("#chat-list .name").click()
    answered(other, "There")
    answered(page, "Here")
    press(page, "History")
    expect(page.locator("#chat-list small")).to_contain_text(["4 messages"] * 2)


def test_a_turn_is_copied_edited_and_regenerated(visit, scripted):
    scripted.go_on.set()
    page = visit(scripted, permissions=["clipboard-read"])
    answered(page, "One")
    answered(page, "Two").locator(".code button").click()
    assert page.evaluate("navigator.clipboard.readText()") == "<b>**not bold**</b>"
    press(page, "Copy")
    assert page.evaluate("navigator.clipboard.readText()") == f"{MARKDOWN}\nThe end."
    with page.expect_response("**/chat/completions"):
        press(page, "Regenerate")
    expect(page.get_by_role("button", name="Regenerate")).to_have_count(2)
    assert len(scripted.calls) == 3 and contents_sent(scripted)[::2] == ["One", "Two"]
    press(page, "Edit", 0)
    page.get_by_label("Edited message").fill("Eins")
    press(page, "Send", 0)
    expect(page.get_by_role("button", name="Regenerate")).to_have_count(1)
    assert contents_sent(scripted) == ["Eins"]
    press(page, "History")
    expect(page.locator("#chat-list .name")).to_contain_text(["Eins", "One"])


def test_a_regeneration_that_is_stopped_keeps_the_old_answer(visit, scripted):
    scripted.go_on.set()
    page = visit(scripted)
    answered(page, "One")
    scripted.go_on.clear()
    press(page, "Regenerate")
    expect(page.locator("article").last).not_to_contain_text("The end.")
    expect(page.locator("article").last).to_contain_text("quoted")
    page.keyboard.press("Escape")
    expect(page.locator("footer").last).to_have_text("Stopped")
    press(page, "History")
    expect(page.locator("#chat-list .name")).to_have_count(2)
    page.get_by_label("Search your chats").fill("The end.")
    expect(page.locator("#chat-list .name")).to_have_count(1)


def test_the_dashboard_plots_what_learning_has_gained(visit, serve, tmp_path):
    rounds = [{"expected_speedup": 1 + each / 10, "taken_up": each % 3 > 0} for each in range(10)]
    (tmp_path / "rounds.json").write_text(json.dumps({"version": 1, "rounds": rounds}))
    with serve("--learn", tmp_path) as server:
        expect(visit(server).locator("#learning")).to_contain_text("1.80×6 of 10 drafts")


def test_a_text_file_goes_with_the_message(visit, scripted):
    scripted.go_on.set()
    page = visit(scripted)
    text = "é ``` b\r\nc\r\n"
    for name, encoding in [(HOSTILE, "utf-8-sig"), ("wide.txt", "utf-16"), ("old.txt", "latin-1")]:
        page.locator("#prompt").evaluate(GIVE_FILE, ["drop", name, "", list(text.encode(encoding))])
    expect(page.locator("#chat-status")).to_contain_text(
        "old.txt is neither an image nor text in UTF-8"
    )
    expect(page.locator("#attachments button")).to_have_count(2)
    answered(page, "Compare")
    fenced = "\n````\né ``` b\nc\n````\n\n"
    assert contents_sent(scripted) == [f"{HOSTILE}:{fenced}wide.txt:{fenced}Compare"]


def test_a_long_prompt_shows_progress_and_a_full_context_has_a_way_on(visit, serve):
    with serve("--override-generation-config", '{"max_new_tokens": 5, "temperature": 0}') as server:
        page = visit(server)
        page.evaluate("""new MutationObserver(() => {
          window.shown ??= /Reading the prompt: \\d+ of \\d+/.exec(document.body.textContent)?.[0];
        }).observe(document.body, { childList: true, subtree: true })""")
        page.locator("#prompt").fill("a" * 700)
        answered(page, "")
        assert page.evaluate("window.shown")
        page.locator("#prompt").fill("b" * 700)
        expect(say(page, "")).to_contain_text("maximum context length")
        press(page, "Leave out the oldest messages and try again")
        expect(page.locator(".forgotten")).to_be_visible()
        expect(page.locator("article.user")).to_have_text(["a" * 700, "b" * 700])
        expect(page.locator("article.assistant footer").last).to_contain_text("5 tokens")
        expect(page.locator("#prompt")).to_have_value("")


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
