"""The package as users install it. Its dependencies are borrowed from this environment."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.helpers import read_json

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
UV = Path(sys.executable).with_name("uv")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("pixelrag", "conf"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Snapshot"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([UV, "build", "-q", "--wheel", "--python", sys.executable, "-o", folder, source], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file(source, wheel):
    tracked = subprocess.check_output(["git", "ls-files", "pixelrag", "conf"], cwd=source, text=True).split()
    expected = {name if name.startswith("pixelrag/") else f"pixelrag/{name}" for name in tracked}
    assert expected == {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("pixelrag/")}


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_the_main_job_from_elsewhere(source, wheel, tmp_path, way):
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    requirement = wheel if way == "wheel" else f"git+{source.as_uri()}"
    subprocess.run([UV, "pip", "install", "-q", "--no-deps", "--python", python, requirement], check=True)
    # A folder named in a .pth file is searched, but its own .pth files, such as our editable install, are not run.
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = subprocess.check_output(
        [python, "-c", "import pixelrag.conf as c; print(c.__file__)"], cwd=tmp_path, text=True
    )
    assert where.startswith(str(tmp_path))
    small = ["models=tiny", "demo.train_pages=2", "demo.test_pages=2", "reader.sample=1"]
    out = subprocess.check_output(
        [python.with_name("pixelrag"), "run", "experiment=demo", *small], cwd=tmp_path, text=True
    )
    assert len(read_json(Path(out.splitlines()[-1]) / "results.json")["systems"]) == 3
    dry_run = ["render", "experiment=demo", *small, "site=example", "slurm.dry_run=true"]
    subprocess.run([python.with_name("pixelrag"), *dry_run], cwd=tmp_path, check=True)
    assert "--account=my-lab" in next(tmp_path.glob("store/.jobs/dry_run/*.sbatch")).read_text()
