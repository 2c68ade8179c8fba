"""`make setup`: check the platform, then install ontick and one of its extras into a virtual environment.

This runs before anything is installed, on whatever Python the user has, so it keeps to old syntax.
"""

import shutil
import subprocess
import sys
import sysconfig
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
TORCH_REQUIREMENT = "torch==2.16.0"


def try_command(command):
    """Run `command` without output, and return whether it succeeded."""
    return subprocess.run(command, capture_output=True).returncode == 0


def get_pybullet_fix_command():
    """Return the shell command that makes pybullet installable, or None if it is. It has no wheel."""
    if try_command([sys.executable, "-c", "import pybullet"]):
        return None
    if sys.platform == "darwin":
        create_command = f"conda create -y -n ontick -c conda-forge python={PYTHON_VERSION} pybullet"
        return create_command + " && conda run -n ontick make setup"
    if not (shutil.which("g++") and Path(sysconfig.get_path("include"), "Python.h").exists()):
        return f"sudo apt-get install g++ python{PYTHON_VERSION}-dev python{PYTHON_VERSION}-venv"
    return None


def install_cpu_torch(python, pip_command):
    """Install torch's CPU build from pip's index or else through uv. Return whether that succeeded."""
    uv_command = [str(python), "-m", "uv", "pip", "install"]
    uv_command += ["--python", str(python), "--torch-backend", "cpu"]
    if try_command([*pip_command, "--no-deps", TORCH_REQUIREMENT + "+cpu"]):
        return True
    return try_command([*pip_command, "uv"]) and try_command([*uv_command, "--no-deps", TORCH_REQUIREMENT])


def list_requirements_without_pybullet(extra):
    """Return the requirements of the extra `all` or `dev` that can be installed before pybullet."""
    import tomllib  # older Pythons lack it

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [
        group for name, group in project["optional-dependencies"].items() if name != "dev" or name == extra
    ]
    requirements = chain(project["dependencies"], *groups)
    return [requirement for requirement in requirements if not requirement.startswith(("ontick", "pybullet"))]


def main(venv, extra):
    """Install ontick with `extra` into the directory `venv`, or exit with an error."""
    if sys.platform not in ("linux", "darwin"):
        sys.exit("error: ontick needs Linux or macOS; on Windows, use WSL")
    if sys.version_info < tuple(map(int, PYTHON_VERSION.split("."))):
        sys.exit(
            f"error: ontick needs Python {PYTHON_VERSION}; run: make setup PYTHON=python{PYTHON_VERSION}"
        )
    fix_command = get_pybullet_fix_command()
    if fix_command:
        sys.exit("error: pybullet cannot be compiled here; run: " + fix_command)
    python = Path(venv, "bin", "python")
    if not python.exists():
        is_conda = Path(sys.prefix, "conda-meta").exists()
        venv_options = ["--system-site-packages"] if is_conda else []
        subprocess.run([sys.executable, "-m", "venv", venv, *venv_options], check=True)
    constraints_path = ROOT / "constraints.txt"
    pip_command = [str(python), "-m", "pip", "install", "--quiet", "--constraint", str(constraints_path)]
    print(f"installing into {venv}; the first time, compiling pybullet takes some minutes", flush=True)
    with subprocess.Popen([*pip_command, "pybullet"]) as pybullet_build:  # while the rest is installed
        if sys.platform == "linux" and not install_cpu_torch(python, pip_command):
            print("found no CPU build of torch; taking the default, with its gigabytes of CUDA", flush=True)
        subprocess.run([*pip_command, *list_requirements_without_pybullet(extra)])
    if pybullet_build.returncode:
        sys.exit(pybullet_build.returncode)
    sys.exit(subprocess.run([*pip_command, "--editable", f"{ROOT}[{extra}]"]).returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
