import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import visinfer
from devkit.services import listening, trial_runs
from visinfer.cluster.slurm import free_port
from visinfer.registry.store import client

CHROMIUM = shutil.which("chromium")


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_ui_compares_two_trials_and_shows_the_champion(swept):
    port, runs = free_port(), trial_runs(client(), "tiny")
    with visinfer.ui(port) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(60_000)
        page.goto(
            f'{address}/#/compare-runs?runs=["{runs[0].info.run_id}","{runs[1].info.run_id}"]&experiments=["{runs[0].info.experiment_id}"]'
        )
        for text in (runs[0].info.run_name, runs[1].info.run_name, "learning_rate", "rmse_spin"):
            expect(page.get_by_text(text, exact=True).first).to_be_attached(timeout=60_000)
        if os.environ.get("VISINFER_SCREENSHOT"):
            page.screenshot(path=os.environ["VISINFER_SCREENSHOT"])
        page.goto(f"{address}/#/models/tiny")
        expect(page.get_by_text("champion").first).to_be_visible(timeout=60_000)
        browser.close()
    assert not listening(port)
