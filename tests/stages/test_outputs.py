import pytest

import visinfer
from visinfer.reports.outputs import result_folder, write_files


@pytest.mark.parametrize(
    ("stage", "name"),
    [("infer", "posteriors.pdf"), ("infer", "result.json"), ("evaluate", "estimates.pdf"), ("attribute", "map.pdf")],
)
def test_a_users_file_of_a_reports_name_is_never_replaced(swept, mock_file, tmp_path, stage, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(visinfer.VisinferError, match=f"holds {name}, which visinfer did not write"):
        getattr(visinfer, stage)("tiny/1", *[mock_file] * (stage == "infer"), out=tmp_path)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "mine"}


def test_a_users_gallery_is_never_replaced(library, tmp_path):
    visinfer.inspect(library, out=tmp_path)
    (picture,) = tmp_path.glob("*.png")
    picture.write_text("mine")
    with pytest.raises(visinfer.VisinferError, match="has been changed since"):
        visinfer.inspect(library, out=tmp_path)
    assert picture.read_text() == "mine"


def test_a_figure_that_the_user_has_edited_is_theirs(tmp_path):
    write_files(result_folder(tmp_path, "evaluate"), {"report.html": b"1", "estimates.pdf": b"1"})
    (tmp_path / "estimates.pdf").write_text("annotated")
    with pytest.raises(visinfer.VisinferError, match=r"holds estimates\.pdf"):
        result_folder(tmp_path, "evaluate")
    write_files(result_folder(tmp_path, "infer"), {"report.html": b"2"})
    assert [(tmp_path / name).read_text() for name in ("report.html", "estimates.pdf")] == ["2", "annotated"]
