from dataclasses import replace

import pandas as pd
import pytest

import visinfer
from tests.support import TINY_MLP, TINY_PAPER
from visinfer.search.reproduction import QUICK


@pytest.mark.slow
def test_every_table_and_figure_is_written_and_a_second_run_trains_nothing(
    cluster, library, mock_file, tmp_path, monkeypatch
):
    sequential = TINY_PAPER | {"pretraining_epochs": 1, "units": 4}
    changes = {"static": TINY_PAPER, "sequential": sequential, "complex-mlp": TINY_MLP, "mlp": TINY_MLP}
    monkeypatch.setattr("visinfer.stages.reproduce.QUICK", replace(QUICK, splits=2, windows=(2,), changes=changes))
    result = visinfer.reproduce(library, mock_file, tmp_path, quick=True)
    figures = [f"figure{number}.pdf" for number in (2, 6, 8, 9, 10, 11)]
    assert set(result.files) == {*figures, "table3.csv", "table4.csv", "table5.csv", "report.html"}
    table = pd.read_csv(tmp_path / "table3.csv")
    assert table.query("split == 'random'")["spin_std"].notna().all()
    print(
        table.to_string(),
        pd.read_csv(tmp_path / "table4.csv").to_string(),
        pd.read_csv(tmp_path / "table5.csv").to_string(),
    )
    trained = {file: file.stat().st_mtime for file in tmp_path.rglob("packs/*.npz")}
    visinfer.reproduce(library, mock_file, tmp_path, quick=True)
    assert trained == {file: file.stat().st_mtime for file in tmp_path.rglob("packs/*.npz")}
