import pytest

from devkit.inputs import write_yaml
from visinfer.errors import VisinferError
from visinfer.simulation.source import load_source


@pytest.mark.parametrize("name", ["LM", "LMT", "lmt"])
def test_a_change_to_a_station_keeps_its_other_defaults_under_any_of_its_names(tmp_path, source, name):
    changed = load_source(write_yaml(tmp_path / "source.yaml", stations={name: {"leakage": 0.2}}))
    assert changed.errors_of("LM") == source.errors_of("LM").model_copy(update={"leakage": 0.2})


def test_one_station_under_two_names_is_refused(tmp_path):
    with pytest.raises(VisinferError, match="LM and LMT are one station"):
        load_source(write_yaml(tmp_path / "source.yaml", stations={"LM": {"leakage": 0.1}, "LMT": {"leakage": 0.2}}))
