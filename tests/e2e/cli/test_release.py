"""tools/release, in a repository of its own whose Makefile stands in for the long builds."""

import shutil
import subprocess

import pytest
from fixtures import ROOT, Tandem

CHART = "packaging/helm/tandem/Chart.yaml"
MAKEFILE = """\
V := $(shell grep -Po 'tandem VERSION \\K\\S+' CMakeLists.txt)
test-dist:
\ttest -z "$$BROKEN" && mkdir -p build/dist && touch build/dist/tandem-$V-linux-x86_64.tar.gz
package:
\ttouch build/tandem_$V_amd64.deb
"""


@pytest.fixture
def git(tmp_path):
    def run(*words):
        return subprocess.check_output(["git", "-C", tmp_path, *words], text=True)

    (tmp_path / "tools").mkdir()
    shutil.copy(ROOT / "tools/release", tmp_path / "tools")
    (tmp_path / "CMakeLists.txt").write_text("project(tandem VERSION 0.9.0 LANGUAGES C)\n")
    (tmp_path / "CHANGELOG.md").write_text("# Changelog\n\n## Since 0.9.0\n")
    (tmp_path / CHART).parent.mkdir(parents=True)
    shutil.copy(ROOT / CHART, tmp_path / CHART)
    (tmp_path / "Makefile").write_text(MAKEFILE)
    (tmp_path / ".gitignore").write_text("build\n")
    run("init", "--quiet")
    run("config", "user.name", "test")
    run("config", "user.email", "test@example.com")
    run("add", ".")
    run("commit", "--quiet", "--message", "Start")
    return run


def release(folder, version, **env):
    return Tandem(folder / "tools/release")(version, env=env | {"MAKEFLAGS": None}, check=False)


def test_one_number_names_the_commit_the_tag_the_changelog_and_the_files(git, tmp_path):
    assert release(tmp_path, "0.10.0").returncode == 0
    assert (git("describe"), git("status", "--short")) == ("v0.10.0\n", "")
    assert git("show", "v0.10.0:CHANGELOG.md").endswith("## 0.10.0\n")
    assert git("show", f"v0.10.0:{CHART}").count("0.10.0") == 2
    names = (tmp_path / "build/dist/SHA256SUMS").read_text().split()[1::2]
    assert sorted(names) == ["tandem-0.10.0-linux-x86_64.tar.gz", "tandem_0.10.0_amd64.deb"]


@pytest.mark.parametrize(
    ("version", "env", "cause"),
    [("0.9.0", {}, "later"), ("1.0", {}, "give a version"), ("1.0.0", {"BROKEN": 1}, "undone")],
)
def test_a_release_that_fails_leaves_nothing(git, tmp_path, version, env, cause):
    done = release(tmp_path, version, **env)
    assert done.returncode != 0 and cause in done.stderr
    assert (git("log", "--format=%s"), git("tag"), git("status", "--short")) == ("Start\n", "", "")


def test_uncommitted_work_is_left_alone(git, tmp_path):
    (tmp_path / "CHANGELOG.md").write_text("## Since 0.9.0\nMore.\n")
    assert "uncommitted" in release(tmp_path, "1.0.0").stderr
    assert (tmp_path / "CHANGELOG.md").read_text().endswith("More.\n")
