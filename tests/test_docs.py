"""The manual's examples."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from devkit.inputs import ROOT, SHARED
from tests.support import needs_shared
from visinfer.cli.main import app
from visinfer.io.location import Location
from visinfer.library.manifest import read_manifest
from visinfer.search.space import load_space
from visinfer.simulation.source import load_source
from visinfer.tables.setup import Setup
from visinfer.training.checks import require_storable
from visinfer.training.fitting import train
from visinfer.training.job import Job
from visinfer.vlbi.reading import read_coverage

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def saved(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    commands, text = typer.main.get_command(app).commands, page.read_text()
    for name, rest in re.findall(
        r"^(?:\$ )?(?:uv run )?(?:visinfer |\$submit jobs/)(\w+)(?:\.py)?(?= |$)(.*)",
        "".join(blocks(page, "(?:bash|console)")),
        re.MULTILINE,
    ):
        commands[name].make_context(name, shlex.split(rest, comments=True))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_settings_files_load(tmp_path, source):
    plan, changes = blocks("observations.md", "yaml")
    assert "GL" in read_coverage(saved(tmp_path, "plan.yaml", plan), source.pointing).stations
    assert load_source(saved(tmp_path, "source.yaml", changes)).errors_of("AZ").gain_per_scan == 0.15
    assert load_space(saved(tmp_path, "space.yaml", blocks("search-spaces.md", "yaml")[0])).trials == 20
    assert len(read_manifest(Location.of(saved(tmp_path, "manifest.csv", blocks("libraries.md", "csv")[0])))) == 1


def run_in(folder, *command):
    environment = {name: value for name, value in os.environ.items() if name != "VISINFER_HOME"}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_python_page_runs(tmp_path):
    assert "spin_median" in run_in(
        tmp_path,
        sys.executable,
        "-c",
        "\n".join(blocks("python.md", "python"))
        + "\nprint(mlflow.pyfunc.load_model('models:/example/1').predict(['mock.uvfits']).columns)",
    )


@pytest.mark.slow
@needs_shared
def test_the_tutorial_runs(tmp_path):
    shutil.copytree(SHARED / "m87-2017", tmp_path / "visinfer-home/data/m87-2017")  # so that fetch only checks them
    output = run_in(tmp_path, "bash", "-ec", "\n".join(blocks("tutorial.md", "bash")))
    assert output.count("consistent with the library") == 9
    assert (tmp_path / "m87-report" / "posteriors.pdf").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("uv"), reason="uv builds the wheel")
def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    run_in(tmp_path, "uv", "build", "-q", "--wheel", "--out-dir", tmp_path, ROOT)
    run_in(
        tmp_path,
        "uv",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--python",
        sys.executable,
        "--target",
        "site",
        *tmp_path.glob("*.whl"),
    )
    code = "import visinfer.cli.main as cli; assert '/site/' in cli.__file__; cli.main(['demo', '--trials', '1'])"
    assert "Truth: spin 0.75" in run_in(tmp_path, "env", f"PYTHONPATH={tmp_path}/site", sys.executable, "-c", code)


def test_the_page_on_own_networks_trains(dataset, tmp_path):
    for name, code in zip(("mine.py", "bottleneck.py"), blocks("own-networks.md", "python"), strict=True):
        saved(tmp_path, name, code)
    for text in blocks("own-networks.md", "yaml"):
        space = load_space(saved(tmp_path, "space.yaml", text))
        setup = Setup(dataset, space.protocol, space.protocol.find_targets(dataset.frames), "eht-2017")
        family = space.family(space.longest()[-1].config | {"epochs": 1})
        job = Job(setup, family, "eht-2017", 0, Location.of(tmp_path))
        require_storable(job)
        train(job)
        assert job.pack().weights["output.kernel"].any()
