"""The console's saved chats, and what can be done with their turns."""

import json

from console_fixtures import (
    GIVE_FILE,
    HOSTILE,
    MARKDOWN,
    browser,
    press,
    say,
    scripted,
    visit,
)
from playwright.sync_api import expect

__all__ = ["browser", "scripted", "visit"]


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
