import tarfile

import pytest
from fixtures import ROOT, Tandem, hub_model, tandem
from image import build_image

__all__ = ["hub_model", "tandem"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A release rests on these checks, so one that cannot run has failed."""
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


def only_file(pattern):
    files = list(ROOT.glob(f"build/dist/{pattern}"))
    if len(files) != 1:
        pytest.exit(f"build/dist should have one {pattern}. Run `make dist`.", returncode=1)
    return files[0]


@pytest.fixture(scope="session")
def tarball():
    return only_file("tandem-*-linux-*.tar.gz")


@pytest.fixture(scope="session")
def wheel():
    return only_file("tandem-*.whl")


@pytest.fixture(scope="session")
def unpacked(tarball, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder")
    with tarfile.open(tarball) as archive:
        archive.extractall(folder, filter="data")
    (top,) = folder.iterdir()
    return top


@pytest.fixture(scope="session")
def image(tarball, tmp_path_factory):
    return build_image(tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="session")
def portable(unpacked):
    return Tandem(unpacked / "bin/tandem")
