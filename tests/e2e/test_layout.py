"""A folder includes only the folders in the rows above its own."""

import collections
import re

from fixtures import ROOT

ROWS = [
    ["base"],
    ["json", "media"],
    ["formats"],
    ["text"],
    ["runtime"],
    ["models"],
    ["hub"],
    ["vision"],
    ["engine"],
    ["diffusion"],
    ["retrieval", "speech"],
    ["train"],
    ["http", "rpc", "history"],
    ["tracing"],
    ["serving"],
    ["api"],
    ["worker", "gateway"],
    ["fleet", "bench"],
    ["cli"],
]
ROW_OF = {folder: index for index, row in enumerate(ROWS) for folder in row}
ABI = "tandem/kernel_pack.h"
MODULES = {"mpi/ranks_module.h", "audio/audio_module.h", "odbc/odbc_module.h"}


def includes_below(folder):
    """Each (file, name, whether the name is in quotes). There is at least one."""
    found = [
        (path, name, mark == '"')
        for path in sorted(folder.rglob("*"))
        if path.suffix in (".c", ".cpp", ".h", ".cu")
        for mark, name in re.findall(r'^\s*#\s*include\s*(["<])(.+?)[">]', path.read_text(), re.M)
    ]
    assert found, f"nothing to check in {folder}"
    return found


def test_every_source_folder_has_a_row():
    assert {path.name for path in (ROOT / "src").iterdir() if path.is_dir()} <= ROW_OF.keys()


def test_includes_point_only_upwards():
    wrong = []
    for path, name, quoted in includes_below(ROOT / "src"):
        own, other = path.relative_to(ROOT / "src").parts[0], name.split("/")[0]
        if name in {ABI, *MODULES} or not (quoted or other in ROW_OF):
            continue
        if ".." in name or not (other == own or ROW_OF.get(other, len(ROWS)) < ROW_OF[own]):
            wrong.append(f"{path} includes {name}")
    assert wrong == []


def test_a_pack_includes_nothing_of_ours_but_the_abi_and_itself():
    wrong = []
    for path, name, quoted in includes_below(ROOT / "packs") + includes_below(ROOT / "include"):
        pack = ROOT.joinpath(*path.relative_to(ROOT).parts[:2])
        candidates = ((folder / name).resolve() for folder in (path.parent, pack))
        is_own = any(file.is_file() and file.is_relative_to(pack) for file in candidates)
        if name != ABI and not is_own and (quoted or name.split("/")[0] in ROW_OF):
            wrong.append(f"{path} includes {name}")
    assert wrong == []


def test_no_two_headers_define_a_type_of_one_name():
    """The linker would keep the inline functions of one, and say nothing."""
    headers = collections.defaultdict(list)
    for path in (ROOT / "src").rglob("*.h"):
        namespace, text = "", path.read_text()
        for opened, name in re.findall(
            r"^namespace (\S+) {|^(?:class|struct) (\w+) .*{", text, re.M
        ):
            namespace = opened or namespace
            if name:
                headers[f"{namespace}::{name}"].append(path)
    assert "tandem::Engine" in headers
    assert {name: paths for name, paths in headers.items() if len(paths) > 1} == {}


def names_in(text):
    """The types and functions that are declared outside any other."""
    types = re.findall(r"^(?:class|struct|enum class|enum) (\w+).*{", text, re.M)
    return {*types, *re.findall(r"^[\w\[][^=(\n]*[ &*](\w+)\(", text, re.M)}


def test_no_private_name_reaches_into_another_file_of_its_unit():
    """A folder is compiled as one, so a file could call its neighbour's overload by accident."""
    texts = {
        path: path.read_text()
        for folder in ("src", "packs")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cpp", ".h")
    }
    public = set().union(*(names_in(text) for path, text in texts.items() if path.suffix == ".h"))
    private = {
        path: names_in(
            "".join(re.findall(r"^namespace {$(.*?)^}  // namespace$", text, re.M | re.S))
        )
        for path, text in texts.items()
        if path.suffix == ".cpp"
    }
    assert "describe" in private[ROOT / "src/api/field.cpp"]
    clashes = [
        f"{name} of {path} in {later.name}"
        for path, names in private.items()
        for later in private
        if later.parent == path.parent and later > path
        for name in names
        if name in private[later]
        or (name in public and re.search(rf"(?<![\w.>:]){name}\(", texts[later]))
    ]
    assert clashes == []


def sources(*folders):
    suffixes = (".cpp", ".h", ".cu", ".cuh", ".js", ".py")
    return [
        path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in suffixes
    ]


def test_no_folder_is_a_heap():
    counts = collections.Counter(path.parent for path in sources("src", "packs", "tests", "tools"))
    assert counts[ROOT / "src/base"] > 10
    assert {folder: count for folder, count in counts.items() if count > 40} == {}


def words_of(text):
    """Turns both kGemma4Keys and k_gemma_4_keys into the same words between spaces."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+", text)
    return f" {' '.join(words).lower()} "


def architectures_named_in(code):
    """Finds the table's model types, in any case and of any version, outside comments."""
    table = (ROOT / "src/models/architectures.h").read_text()
    types = re.findall(r'^ +{"(\S+)",', table, re.M)
    # A short name keeps its number, since "gpt" alone is a role in ShareGPT's files.
    names = {words_of(re.sub(r"(?<=[a-z]{4})\d.*", "", name)) for name in types}
    strings_and_comments = r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/'
    code = code.replace("llama_cpp", "")  # That is another server, whose API has a folder.
    words = words_of(re.sub(strings_and_comments, lambda found: found[1] or "", code, flags=re.S))
    return {name.strip() for name in names if name in words}


def test_only_models_and_text_name_an_architecture():
    sample = 'if (kGemma4 || is_qwen3 || url == "http://bert") cublasGemmAlgo();  // Llama'
    assert architectures_named_in(sample) == {"gemma", "qwen", "bert"}
    named = {
        path: names
        for path in sources("src", "packs", "include", "modules")
        if not any(path.is_relative_to(ROOT / "src" / own) for own in ("models", "text"))
        and path.stem != "peer_flags"  # It holds other programs' own words.
        and (names := architectures_named_in(path.read_text()))
    }
    assert named == {}
