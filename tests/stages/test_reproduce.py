from dataclasses import replace

import pandas as pd
import pytest

import visinfer
from tests.support import TINY_MLP, TINY_PAPER
from visinfer.paper.trainings import QUICK


@pytest.mark.slow
def test_the_tables_hold_what_was_learned_and_a_second_run_trains_nothing(
    cluster, library, mock_file, tmp_path, monkeypatch
):
    sequential = TINY_PAPER | {"pretraining_epochs": 1, "units": 4}
    learns = TINY_MLP | {"epochs": 60, "learning_rate": 0.01}
    changes = {"static": TINY_PAPER, "sequential": sequential, "complex-mlp": learns, "mlp": TINY_MLP}
    monkeypatch.setattr("visinfer.stages.reproduce.QUICK", replace(QUICK, splits=2, windows=(2,), changes=changes))
    result = visinfer.reproduce(library, mock_file, tmp_path, quick=True)
    figures = [f"figure{number}.pdf" for number in (2, 6, 8, 9, 10, 11)]
    assert set(result.files) == {*figures, "table3.csv", "table4.csv", "table5.csv", "report.html"}
    table3, table4, table5 = (pd.read_csv(tmp_path / f"table{number}.csv") for number in (3, 4, 5))
    assert table3.query("split == 'random'")["spin_std"].gt(0).all()
    r2 = table3.query("model == 'complex-mlp'").set_index("tested_with")["spin_r2_percent"]
    assert r2["thermal and station phases"] < 20 < 90 < min(r2["thermal"], r2["none"])
    assert table4["split"].tolist() == ["time"] * 3 + ["simulation"]
    ours = table5.set_index("model").loc["mlp"]
    assert ours["spin_lower"] < 0.5 < ours["spin_upper"]
    assert f"<td>{r2['thermal and station phases']:.3g}<td>" in (tmp_path / "report.html").read_text()

    trained = {file: file.stat().st_mtime for file in tmp_path.rglob("packs/*.npz")}
    visinfer.reproduce(library, mock_file, tmp_path, quick=True)
    assert trained == {file: file.stat().st_mtime for file in tmp_path.rglob("packs/*.npz")}
