import optuna
import pytest

from visinfer.errors import VisinferError
from visinfer.models.families import from_config
from visinfer.search.space import built_in_spaces, load_space

CLEAN = "trials: 3\nfamilies:\n  mlp:\n    learning_rate: {low: 0.0001, high: 0.01, log: true}\n    head: gaussian\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "my espaço.yaml").write_bytes(text.encode(encoding))
    return load_space(tmp_path / "my espaço.yaml")


def sample(space, count=40):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    return [space.suggest(study.ask()) for _ in range(count)]


@pytest.mark.parametrize("name", built_in_spaces())
def test_built_in_spaces_give_valid_configurations_of_every_family(name):
    space = load_space(name)
    assert {from_config(config).name for config in sample(space)} == set(space.families)


def test_a_conditional_parameter_appears_only_with_its_condition():
    assert {(config["head"], "smoothing" in config) for config in sample(load_space("default"))} == {
        ("gaussian", False),
        ("histogram", True),
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_space_as_windows_saves_it_is_the_same(tmp_path, encoding):
    messy = (
        CLEAN.replace("0.0001", "1e-4")
        .replace("trials", "Trials")
        .replace("mlp", "MLP")
        .replace("gaussian", "Gaussian")
    )
    assert load(tmp_path, messy.replace("\n", "\r\n\r\n"), encoding) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("learning_rate", "lerning_rate", "families.mlp: unknown key 'lerning_rate'; did you mean 'learning_rate'"),
        ("trials", "trails", "did you mean 'trials'"),
        ("mlp", "mpl", "did you mean 'mlp'"),
        ("log:", "logg:", "did you mean 'log'"),
        ("0.01", "0.00001", "low < high"),
        ("head: gaussian", "dropout: [0, 1.5]", "dropout.*less than 1"),
        ("head: gaussian", "width: 64.5", "width.*integer"),
        ("head: gaussian", "depth: {choices: [2], when: {head: x}}", "only hyperparameters above"),
        ("trials: 3", "trials: 3\nTrials: 4", "line 2.*twice"),
        ("trials: 3", "a: &a [1]\nb: *a", "aliases"),
        ("trials: 3", "a: " + "[" * 5000, "nested deeper"),
        ("trials: 3", "#" * 200_000, "over the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_names_its_key(tmp_path, old, new, message):
    with pytest.raises(VisinferError, match=message):
        load(tmp_path, CLEAN.replace(old, new))
