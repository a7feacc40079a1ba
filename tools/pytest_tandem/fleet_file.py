"""The fleet file of a run: the user's models, and a profile for each test."""

from __future__ import annotations

import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any

from .needs import Needs, PlanError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest depends on it there.

USUAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LONGEST_NAME = 200
# The pool starts with this empty profile, so that a test whose workers cannot start fails alone.
IDLE_PROFILE = ["[[profiles]]", 'name = "idle"']


def toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def profile_name(test: str) -> str:
    if len(test) <= LONGEST_NAME and test.isprintable():
        return test
    start = "".join(filter(str.isprintable, test))[:LONGEST_NAME]
    return f"{start}...{hashlib.sha256(test.encode(errors='replace')).hexdigest()[:12]}"


class FleetFile:
    """A fleet file that grows by a profile for each test. Its paths are relative to `folder`."""

    def __init__(self, base: Path | None, root: Path) -> None:
        self.folder = base.parent if base else root
        self.needs: dict[str, Needs] = {}  # The key is a profile's name.
        self._base = base
        try:
            text = base.read_text(encoding="utf-8-sig") if base else ""
            settings = tomllib.loads(text)
        except (OSError, ValueError) as error:
            raise PlanError(f"cannot read {base}: {error}.") from None
        if "profiles" in settings:
            raise PlanError(f"{base} has profiles, and each test makes its own. Leave them out.")
        if any("api_key" in key.replace("-", "_") for key in settings.get("gateway", ())):
            raise PlanError(f"{base} sets a key, and the pool is the run's own. Leave it out.")
        self._models = dict(settings.get("models", {}))
        self._default = settings.get("default_model", next(iter(self._models), USUAL_MODEL))
        self._lines = [*text.split("\n"), *IDLE_PROFILE]
        self._tests: dict[int, str] = {}  # The test that added each line, by line number.
        self._first_users: dict[str, str] = {}  # The first test to use each model.

    def add(self, test: str, needs: Needs) -> Needs:
        """Adds the test's profile, and fills in what `needs` leaves to the file's defaults."""
        needs.profile = profile_name(test)
        model = needs.served_name = needs.entry.pop("model") or self._default
        if needs.profile in self.needs:
            return self.needs[needs.profile]
        self.needs[needs.profile] = needs
        if needs.backend != "openai":
            needs.entry["model"] = model
            self._first_users.setdefault(model, test)
            if model not in self._models and "/" in model:
                self._models[model] = {}
                self._append(test, f"[models.{toml(model)}]", f"source = {toml(model)}")
            needs.served_name = self._served_name(model)
        entry = ", ".join(f"{toml(key)} = {toml(value)}" for key, value in needs.entry.items())
        name = toml(needs.profile)
        self._append(test, "[[profiles]]", f"name = {name}", f"serve = [{{ {entry} }}]")
        return needs

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def explain(self, message: str) -> PlanError:
        """Finds the test, or the place in the user's file, that tandem's message is about."""
        if at_line := re.search(r"standard input, line (\d+): (.*)", message, re.S):
            test = self._tests.get(int(at_line[1]))
            place = "" if test else f"{self._base}, line {at_line[1]}: "
            return PlanError(place + at_line[2], test)
        if of_model := re.search(r"the model '(.*?)', on line (\d+): (.*)", message, re.S):
            name, line, cause = of_model.groups()
            # The line is a test's own if that test changes the model's tp.
            test = self._tests.get(int(line)) or self._first_users.get(name)
            return PlanError(f"the model '{name}': {cause}", test)
        named = (test for test in self._tests.values() if f"'{profile_name(test)}'" in message)
        return PlanError(message.removeprefix("error: "), next(named, None))

    def _served_name(self, model: str) -> str:
        settings = self._models.get(model)
        for key, names in settings.items() if isinstance(settings, dict) else ():
            if key.replace("-", "_") in ("served_model_name", "alias") and names:
                return str(names[0] if isinstance(names, list) else names)
        return model

    def _append(self, test: str, *lines: str) -> None:
        for line in ("", *lines):
            self._lines.append(line)
            self._tests[len(self._lines)] = test
