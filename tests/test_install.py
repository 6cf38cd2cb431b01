"""The package works outside the checkout, beside a user's own `envs/` and `agents/`."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.tiny import small_arguments

CHECKOUT = Path(__file__).resolve().parents[1]
pytestmark = pytest.mark.slow


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("links", "route"), [(True, "wheel"), (False, "wheel"), (True, "git"), (False, "git")]
)
def test_the_main_job_runs_once_installed(links, route, tmp_path, monkeypatch):
    # Through the environment, the setting also reaches the clone that pip makes.
    monkeypatch.setenv("GIT_CONFIG_PARAMETERS", f"'core.symlinks={links}'")
    clone = tmp_path / "clone"
    run("git", "clone", CHECKOUT, clone)
    assert (clone / "marl_zoo" / "envs").is_symlink() == links
    source = f"git+{clone.as_uri()}"
    if route == "wheel":
        run(sys.executable, "-m", "build", clone)
        (source,) = clone.glob("dist/*.whl")

    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    assert {path.name.partition("-")[0] for path in packages.iterdir()} == {"marl_zoo"}
    # Borrow the dependencies. A path listed here does not bring in the editable install.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    for name in ("envs", "agents"):
        Path(name).mkdir()
        Path(name, "__init__.py").write_text("raise ImportError('the user owns this name')")
    assert run(python, "-c", "import marl_zoo.envs as e; print(e.__file__)").startswith(
        str(packages)
    )
    assert "Run folder" in run(python, "-m", "marl_zoo.train", *small_arguments())
    battle = ["--agent", "attack_closest", "--env", "smac_sim_3m", "--episodes", "2"]
    assert "win_rate" in run(python.with_name("marl-zoo"), "evaluate", *battle)

    def data_files(folder):
        files = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(folder) for path in files if "egg-info" not in str(path)}

    assert data_files(clone / "marl_zoo") <= data_files(packages / "marl_zoo")
    for name in ("envs", "agents", "zoo_configs"):
        assert data_files(clone / name) == data_files(packages / "marl_zoo" / name)
