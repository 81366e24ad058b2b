"""ttlit as a user gets it: installed outside the checkout, and as the README shows it."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from samples import REPOSITORY, fake_wheel, results, write


def readme_example():
    return re.search(r"```mlir\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S)[1]


def run(*command, **choices):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **choices)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_readme_s_example_passes(tmp_path):
    assert [result.status for result in results(write(tmp_path, readme_example()))] == ["passed"] * 4


def test_links_in_the_docs_lead_somewhere():
    for page in (REPOSITORY / "README.md", *(REPOSITORY / "docs").rglob("*.md")):
        for link in re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)\s]*\)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


@pytest.mark.releases
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_suite_elsewhere(tmp_path, source):
    project, environment, suite = (tmp_path / name for name in ("project", "environment", "suite"))
    shutil.copytree(
        REPOSITORY / "runner", project / "runner", ignore=shutil.ignore_patterns("*.egg-info", "*.pyc")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, project)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, project)
        (requirement,) = tmp_path.glob("ttlit-*.whl")
    else:
        author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for command in (["init"], ["add", "."], [*author, "commit", "-m", "Add ttlit"]):
            run("git", *command, cwd=project)
        requirement = f"git+{project.as_uri()}"

    # The dependencies are borrowed by path, which leaves out the hook that finds the checkout.
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-compile", requirement)
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    assert run(python, "-c", "import ttlit; print(ttlit.__file__)", env=variables).startswith(
        str(environment)
    )

    write(suite, readme_example(), "tests/twice.ttir")
    shutil.copy(REPOSITORY / "lit.cfg.py", suite)
    lit = (python, "-c", "import lit.main; lit.main.main()")
    output = run(*lit, "--param", "device=emu", "tests", cwd=suite, env=variables)
    assert "4 in the emulator" in output
    assert run(environment / "bin" / "ttlit", "--version", env=variables).startswith("ttlit ")


BACKEND = """\
import glob, shutil
def build_wheel(wheel_directory, *rest, **more):
    return shutil.copy(*glob.glob("*.whl"), wheel_directory).rpartition("/")[2]
"""


def test_the_installer_keeps_a_triton_that_torch_does_not_accept(tmp_path):
    """The real script and pip, offline, on empty packages that need what ttlit and a CUDA torch do."""
    index, project = tmp_path / "index", tmp_path / "project"
    fake_wheel(index, "triton", "3.7.1")
    fake_wheel(index, "torch", "2.13.0", 'triton==3.7.1; platform_system == "Linux"', "sympy")
    fake_wheel(index, "sympy", "1.0")
    fake_wheel(index, "lit", "23.1")
    fake_wheel(project, "ttlit", "1.0", "triton>=3.6", "torch>=2.8", "lit", 'ruff; extra == "dev"')
    write(project, BACKEND, "backend.py")
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    write(project, system, "pyproject.toml")
    installer = write(project, (REPOSITORY / "tools" / "install").read_text(), "tools/install")

    venv.create(tmp_path / "environment", symlinks=True)
    python = tmp_path / "environment" / "bin" / "python"
    packages = next((tmp_path / "environment").glob("lib/*/site-packages"))
    (packages / "pip").symlink_to(importlib.util.find_spec("pip").submodule_search_locations[0])
    shutil.unpack_archive(fake_wheel(tmp_path, "triton", "3.10.0+git1234"), packages, "zip")
    variables = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull}
    variables |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index)}

    def installed():
        return {path.stem for path in packages.glob("*.dist-info")}

    run(python, installer, env=variables)
    assert installed() == {"ttlit-1.0", "lit-23.1", "torch-2.13.0", "sympy-1.0", "triton-3.10.0+git1234"}
    run(python, "-m", "pip", "install", project, env=variables)
    assert "triton-3.7.1" in installed()
