import os
import shutil
import tempfile

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"

import hypothesis
import pytest

import ontick
from tests.support.harness import ProcessHarness
from tests.support.training import SHORT_TRAINING_CONFIG

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="for CI, which installs all that is needed")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip"):
        report.outcome = "failed"
        report.longrepr = f"skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def runtime_dir(monkeypatch):
    """Each test has its own default endpoint, on a path short enough for a socket."""
    directory = tempfile.mkdtemp(prefix="ontick-test-", dir="/tmp")
    monkeypatch.setenv("ONTICK_RUNTIME_DIR", directory)
    yield directory
    shutil.rmtree(directory)


@pytest.fixture
def harness(tmp_path):
    with ProcessHarness(tmp_path) as harness:
        yield harness


@pytest.fixture(params=["ipc", "unix"])
def each_transport(request, harness, runtime_dir):
    """Repeats a test on each local transport, at the default path, where admin commands need no endpoint."""
    harness.endpoint = f"{request.param}://{runtime_dir}/controller"


@pytest.fixture(scope="session")
def delayed_run(tmp_path_factory):
    """A briefly trained pendulum run whose policy has a history input."""
    directory = tmp_path_factory.mktemp("delayed") / "run"
    ontick.train("pendulum", out=directory, delay_s=0.125, noise_std=0.01, **SHORT_TRAINING_CONFIG)
    return directory
