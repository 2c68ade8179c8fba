"""The project as a whole: which way imports go, what a wheel holds, and that it runs once installed."""

import ast
import itertools
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement

import ontick
from tests.support.harness import REPOSITORY_ROOT

ALLOWED_IMPORTS = {
    "core": set(),
    "controller": {"core"},
    "robot_bridge": {"core"},
    "sim_bridge": {"core", "robot_bridge"},
    "analysis": {"core", "sim_bridge"},
    "trainer": {"core", "sim_bridge", "analysis"},
}
MAX_ATTEMPTS = 3
HEAVY_PACKAGES = {"torch", "pybullet", "gymnasium", "matplotlib", "onnx"}


def find_imports(path):
    """Yield ontick's top-level packages, and the external ones, that the source file `path` imports."""
    parts = path.relative_to(REPOSITORY_ROOT).parts
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level in (0, len(parts)):
            yield node.module.split(".")[0]


@pytest.mark.parametrize("package", ALLOWED_IMPORTS)
def test_imports_go_one_way_and_only_the_trainer_has_torch(package):
    imported = {name for path in (REPOSITORY_ROOT / package).rglob("*.py") for name in find_imports(path)}
    assert imported & {*ALLOWED_IMPORTS, "ontick", "app"} == ALLOWED_IMPORTS[package]
    assert ("torch" in imported) == (package == "trainer")


def test_serving_and_the_robot_client_load_nothing_heavy():
    def get_loaded_modules(code):
        command = sys.executable, "-c", f"import sys, ontick.cli.admin; {code}; print(*sys.modules)"
        return set(subprocess.check_output(command, text=True).split())

    assert not HEAVY_PACKAGES & get_loaded_modules("import ontick.cli.robot, ontick.cli.run; ontick.serve")
    assert "numpy" not in get_loaded_modules("ontick.status")


@pytest.mark.parametrize(
    "arguments",
    [("train", "pendulum"), ("study", REPOSITORY_ROOT / "examples/study.yaml")],
    ids=["train", "study"],
)
def test_missing_extra_gives_the_line_that_installs_it(tmp_path, arguments):
    code = "import sys; sys.modules['torch'] = None; from ontick.cli import main; sys.exit(main())"
    process = subprocess.run(
        [sys.executable, "-c", code, *arguments, "--out", tmp_path / "run"],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert process.stderr.endswith("pip install '.[train]'\n")


def test_lower_bound_of_each_library_is_the_version_that_is_tested():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    constraints = (REPOSITORY_ROOT / "constraints.txt").read_text().lower().splitlines()
    groups = [group for name, group in project["optional-dependencies"].items() if name != "dev"]
    for requirement in map(Requirement, itertools.chain(project["dependencies"], *groups)):
        if requirement.name != "ontick":
            (bound,) = requirement.specifier
            assert f"{requirement.name}=={bound.version}" in constraints


def test_every_public_name_loads():
    assert sorted(dir(ontick)) == sorted(ontick.__all__)
    assert all(callable(getattr(ontick, name)) for name in ontick.__all__)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
@pytest.mark.parametrize("name", ["ontick.service", "robot.service"])
def test_systemd_accepts_the_unit(tmp_path, name):
    unit = (REPOSITORY_ROOT / "examples" / name).read_text().replace("/opt/ontick/.venv", sys.prefix)
    (tmp_path / name).write_text(unit)
    process = subprocess.run(["systemd-analyze", "verify", tmp_path / name], capture_output=True, text=True)
    assert process.returncode == 0
    assert name not in process.stderr


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    tracked_files = subprocess.check_output(["git", "ls-files"], cwd=REPOSITORY_ROOT, text=True).splitlines()
    for name in tracked_files:
        (directory / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY_ROOT / name, directory / "source" / name)
    build_command = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "-o",
        directory,
        directory / "source",
    ]
    subprocess.run(build_command, check=True)
    return next(directory.glob("*.whl")), tracked_files


@pytest.mark.realtime
def test_wheel_holds_every_tracked_source_file(wheel):
    path, tracked_files = wheel
    sources = [name for name in tracked_files if name.split("/")[0] in {*ALLOWED_IMPORTS, "app", "configs"}]
    wheel_files = {name for name in zipfile.ZipFile(path).namelist() if name.startswith("ontick/")}
    assert wheel_files == {f"ontick/{name.removeprefix('app/')}" for name in sources}


@pytest.mark.realtime
def test_installed_wheel_runs_the_demo_outside_the_checkout_and_the_pole_stays_up(wheel, tmp_path):
    zipfile.ZipFile(wheel[0]).extractall(tmp_path / "site")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    # On the path, this environment's libraries are found, but not its editable link to the checkout.
    libraries = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    command = [tmp_path / "venv/bin/python", "-m", "ontick", "demo", "--json"]
    environment = os.environ | {"PYTHONPATH": libraries}
    # A machine that stalls for 0.1 s trips the watchdog, so a demo with a stop is repeated.
    for _ in range(MAX_ATTEMPTS):
        process = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE)
        demo = json.loads(process.stdout)
        assert demo["trained"]["mean_return"] == pytest.approx(1000)
        assert process.returncode == demo["run"]["failures"] == demo["run"]["stops"]
        if not demo["run"]["stops"]:
            break
    assert process.returncode == 0
    assert demo["run"]["returns"] == [pytest.approx(1000)]
    assert (tmp_path / demo["plot"]).stat().st_size
    assert (tmp_path / demo["animation"]).stat().st_size
