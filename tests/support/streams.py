"""Reads the event streams of OpenAI's API."""

import json


def events_in(text):
    *events, last = [line for line in text.split("\n") if line and line[0] != ":"]
    assert last == "data: [DONE]", text[-600:]
    return [json.loads(event.removeprefix("data: ")) for event in events]


def essence(events):
    """Returns each answer's events in order, and the token counts. Answers may interleave."""
    assert len({(event["id"], event["created"]) for event in events}) == 1
    choices = [choice for event in events for choice in event["choices"]]
    usage = events[-1].get("usage") or {}
    counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
    return sorted(choices, key=lambda choice: choice["index"]), counts


def stream(server, path, body):
    return events_in(server.request("POST", path, body).raise_for_status().text)
