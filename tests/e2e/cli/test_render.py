"""`tandem render` against Jinja2, on real templates and on each feature of the language."""

import json
from pathlib import Path

import pytest
from chat_samples import JINJA, conversations

CASES = (Path(__file__).parents[1] / "data/jinja_cases.txt").read_text().splitlines()
VARIABLES = {
    "s": "  Héllo, wörld's ßig 🙂\n",
    "n": [3, 1, 2],
    "d": {"b": 1, "A": [1.0, None, True], "items": "x", "é": {'q"': "\\\n\x01\x7f\xa0🙂"}},
    "people": [
        {"name": "bo", "age": 30, "pet": {"kind": "cat"}},
        {"name": "Al", "age": 25},
        {"name": "cy", "age": 30, "pet": {"kind": "dog"}},
    ],
    "tree": [{"v": 1, "kids": [{"v": 2, "kids": []}]}, {"v": 3, "kids": []}],
    "big": 2**64 - 1,
    "nothing": None,
}


def render(tandem, file, variables):
    return tandem(
        "render", "--template", file, input=json.dumps(variables), check=False, timeout=60
    )


def reference(template, variables):
    """Jinja2's output, or its exception."""
    try:
        return template.render(variables)
    except Exception as error:
        return error


def assert_refused(done, *words):
    assert (done.returncode, done.stdout) == (1, "")
    assert len(done.stderr.splitlines()) == 1
    for word in words:
        assert word in done.stderr


def write(folder, source):
    file = folder / "chat.jinja"
    file.write_bytes(source if isinstance(source, bytes) else source.encode())
    return file


def test_corpus_templates_render_and_fail_as_in_jinja2(tandem, shared):
    files = sorted((shared / "corpus/templates").glob("*.jinja"))
    assert files
    for file in files:
        template = JINJA.from_string(file.read_text())
        rendered = 0
        for name, chat in conversations().items():
            bare = {key: value for key, value in chat.items() if value is not None}
            for variables in (chat | {"bos_token": "<s>", "eos_token": "</s>"}, bare):
                before = reference(template, variables)
                done = render(tandem, file, variables)
                if isinstance(before, Exception):
                    assert done.returncode == 1, (file.name, name, before)
                    continue
                assert done.returncode == 0, (file.name, name, done.stderr)
                if done.stdout != before:  # The date may have changed in between.
                    assert done.stdout == reference(template, variables), (file.name, name)
                rendered += 1
        assert rendered >= 5, file.name


@pytest.mark.parametrize("case", [case for case in CASES if case and not case.startswith("#")])
@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_each_feature_acts_as_in_jinja2(tandem, tmp_path, case):
    source = case.removeprefix("! ").replace("⏎", "\n")
    done = render(tandem, write(tmp_path, source), VARIABLES)
    if case.startswith("! "):
        with pytest.raises(Exception):  # noqa: B017 - Jinja2 lets any Python error through.
            JINJA.from_string(source).render(VARIABLES)
        assert_refused(done, "chat.jinja, line")
    else:
        assert (done.stderr, done.stdout) == ("", JINJA.from_string(source).render(VARIABLES))


def test_a_templates_own_refusal_is_passed_on(tandem, tmp_path):
    file = write(tmp_path, "text{{ raise_exception('Roles must ' ~ 'alternate') }}")
    assert_refused(render(tandem, file, {}), "Roles must alternate")


def test_json_output_is_the_prompt_as_one_string(tandem, tmp_path):
    done = tandem("render", "--json", "--template", write(tmp_path, '"é\n{{ 1 }}'), input="{}")
    assert json.loads(done.stdout) == '"é\n1'


def test_a_bom_and_crlf_change_nothing(tandem, tmp_path):
    file = write(tmp_path, "\ufeff{% if x %}\r\na\r\n{% endif %}\r\n{{ 'b\r\n' }}\r\n")
    done = tandem("render", "--template", file, input='\ufeff{\r\n"x": 1}\r\n')
    assert done.stdout == "a\nb\n"


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "steps"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "levels"),
        ("{{ 'abcdefgh' * 10**12 }}", "bytes"),
        ("{{ [1] * 10**12 }}", "memory"),
        ("{{ " + "(" * 50_000 + " }}", "not closed"),
        ("{{ " + "(" * 50_000 + ")" * 50_000 + " }}", "levels"),
        ("x" * 2**21, "chat.jinja"),
    ],
    ids=range(7),
)
def test_a_runaway_template_is_stopped(tandem, tmp_path, source, limit):
    assert_refused(render(tandem, write(tmp_path, source), {}), limit)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "not valid JSON"),
        ('{"a": 1,}', "line 1, column 9"),
        ("[1]", "not a JSON object"),
        ('{"a": ' + "[" * 100_000, "levels deep"),
        (b'{"a": "\xff"}', "UTF-8"),
        ("{}".encode("utf-16"), "UTF-16"),
    ],
    ids=range(6),
)
def test_bad_variables_are_refused(tandem, tmp_path, data, cause):
    done = tandem("render", "--template", write(tmp_path, "x"), input=data, check=False)
    assert_refused(done, cause)


def test_a_missing_template_is_named(tandem, tmp_path):
    assert_refused(render(tandem, tmp_path / "absent.jinja", {}), "absent.jinja")
    assert tandem("render", check=False).returncode == 2
