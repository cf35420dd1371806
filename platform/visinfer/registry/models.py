"""Registering models, moving their aliases, and pulling them."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.artifacts
from mlflow.exceptions import MlflowException

from visinfer.analysis.model import FORMAT_VERSION, Model
from visinfer.errors import VisinferError
from visinfer.io.location import Location
from visinfer.io.settings import unknown
from visinfer.registry.relocation import where_now
from visinfer.registry.store import (
    Run,
    alone,
    as_key,
    client,
    database_file,
    store_name,
    tolerating,
    tracking_uri,
    using_store,
)
from visinfer.runtime.provenance import installed

CHAMPION = "champion"
_FILE = "model.npz"
# URIs that only the store can resolve.
_TRACKED = ("runs:/", "mlflow-artifacts:/")
# visinfer itself is installed from its repository, so it is not listed for an index to resolve.
_REQUIREMENTS = ("mlflow", "numpy", "scipy", "pandas", "pyarrow", "pydantic", "astropy")


@dataclass(frozen=True)
class Version:
    name: str
    version: int | None

    def __str__(self) -> str:
        return f"{self.name}/{self.version}" if self.version else self.name


@dataclass(frozen=True)
class Registration:
    """`aliases` are those that the new version took, and `outcome` says why it did or did not become champion."""

    name: str
    version: int
    family: str
    scores: dict[str, float]
    aliases: list[str]
    outcome: str


def register(
    model: Model, name: str, run: Run, files: Mapping[str, bytes], *, contends: bool, promote: bool = False
) -> Registration:
    """`files` are shown with the version. Only a model that `contends` may become champion."""
    family, protocol, scores = model.family.name, model.protocol, model.metadata.scores
    folder, packages = f"model-{family}", list(_REQUIREMENTS)
    if any(pack.family.definition for pack in model.packs):
        packages += filter(installed, ("keras", os.environ.get("KERAS_BACKEND", "tensorflow")))
    with tempfile.TemporaryDirectory() as staging:
        model.save(Location.of(staging) / _FILE)
        mlflow.pyfunc.save_model(
            f"{staging}/model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": f"{staging}/{_FILE}"},
            pip_requirements=[f"{package}=={version(package)}" for package in packages],
            metadata={"visinfer_format_version": FORMAT_VERSION},
        )
        run.log_folder(f"{staging}/model", folder)
    run.log_files(files, f"{folder}/report")
    tags = {"family": family, "split": protocol.split, "noise": protocol.noise, "stokes": protocol.stokes}
    tags |= {key: getattr(model.metadata, key) for key in ("dataset", "library", "scored_on", "comparison")}
    tags |= {as_key(f"search_{key}"): repr(value) for key, value in scores.items()} | {
        "one_real_epoch": str(model.takes_one_real_epoch)
    }
    description = (
        f"{family}, {sum(map(len, model.packs))} members. Search score {scores['score']:.3f} "
        f"(mean of 1 − R², optimistic), {protocol.split} split, {protocol.noise} noise. Plots are in {folder}/report."
    )
    source = f"{client().get_run(run.id).info.artifact_uri}/{folder}"
    with alone():  # two sweeps that end together must each meet the other's model
        with tolerating("RESOURCE_ALREADY_EXISTS"):
            client().create_registered_model(name)
        new = client().create_model_version(name, source, run.id, tags, description=description)
        aliases, outcome = _award_aliases(new, family, contends=contends, promote=promote)
    return Registration(name, int(new.version), family, scores, aliases, outcome)


def _award_aliases(new: Any, family: str, *, contends: bool, promote: bool) -> tuple[list[str], str]:
    name = new.name
    holders = {
        alias: client().get_model_version(name, number)
        for alias, number in client().get_registered_model(name).aliases.items()
    }
    contests = {alias: _contest(new, holders.get(alias)) for alias in (CHAMPION, f"best-{family}")}
    if not contends or (promote and not contests[CHAMPION][0]):
        contests[CHAMPION] = (contends, "as asked" if contends else "another model of this sweep contends for it")
    aliases = [alias for alias, (wins, _) in contests.items() if wins]
    removed: list[str] = []
    if promote or CHAMPION in aliases:
        # Beside a champion of other data, `best-<family>` would go on serving a model of the old.
        stale = [
            alias
            for alias, holder in holders.items()
            if alias.startswith("best-") and holder.tags.get("comparison") != new.tags["comparison"]
        ]
        removed = sorted(set(stale) - {f"best-{family}"}) if promote else []
        for alias in removed:
            client().delete_registered_model_alias(name, alias)
        aliases += [alias for alias in stale if alias == f"best-{family}" and alias not in aliases]
    for alias in aliases:
        client().set_registered_model_alias(name, alias, new.version)
    wins, reason = contests[CHAMPION]
    outcome = f"{name}/{new.version} {'is now' if wins else 'did not become'} {name}@{CHAMPION}: {reason}."
    former = ", ".join(f"{alias} (version {holders[alias].version})" for alias in removed)
    return aliases, outcome + f" Removed, since they were on other data: {former}." * bool(removed)


def _contest(new: Any, holder: Any) -> tuple[bool, str]:
    if holder is None:
        return True, "it is the first"
    if new.tags["one_real_epoch"] != holder.tags.get("one_real_epoch"):
        wins = new.tags["one_real_epoch"] == "True"
        return wins, f"{'it' if wins else f'version {holder.version}'} can take one real epoch, and the other cannot"
    if new.tags["comparison"] != holder.tags.get("comparison"):
        return False, (
            f"version {holder.version} was scored on other frames, targets, coverages, split or noise, so the scores "
            f"do not compare. Use it as {new.name}/{new.version}, or sweep with --promote"
        )
    ours, theirs = float(new.tags["search_score"]), float(holder.tags["search_score"])
    return ours < theirs, f"it scores {ours:.4f} against version {holder.version}'s {theirs:.4f} (lower is better)"


def _find(reference: str) -> Any:
    name, _, number = reference.partition("/")
    name, _, alias = name.partition("@")
    try:
        aliases = client().get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        names = [each.name for each in client().search_registered_models()]
        raise VisinferError(
            unknown("model", name, names) if names else f"no model is registered in {store_name()}"
        ) from None
    if not number and (alias or CHAMPION) not in aliases:
        raise VisinferError(f"{name}: {unknown('alias', alias or CHAMPION, aliases)}")
    if number == "latest":
        return client().get_latest_versions(name)[0]
    with tolerating("RESOURCE_DOES_NOT_EXIST"):
        return client().get_model_version(name, number or aliases[alias or CHAMPION])
    raise VisinferError(
        f"{name} has no version {number}; its latest is {client().get_latest_versions(name)[0].version}"
    )


def pull(reference: str, *, trust_code: bool = False) -> tuple[Model, Version]:
    """NAME, NAME@alias, NAME/version, an MLflow URI, or the folder of a downloaded model."""
    local = Path(Location.of(reference).path) / "artifacts" / _FILE
    if local.is_file():
        return Model.load(Location.of(local), trust_code=trust_code), Version(reference, None)
    if Path(reference).is_file():
        raise VisinferError(f"{reference}: is a file, but a registered model's name comes first")
    if ":/" in reference and not reference.startswith("models:/"):
        source, found = reference, Version(reference, None)
    else:
        if (database := database_file()) and not database.exists():
            raise VisinferError(
                f"no model {reference!r}: there is no store at {database}; run `visinfer sweep`, or set VISINFER_HOME"
            )
        with using_store(writes=False):
            entry = _find(reference.removeprefix("models:/"))
            source = where_now(entry.source, database) if database else entry.source
        found = Version(entry.name, int(entry.version))
    with (
        tempfile.TemporaryDirectory() as folder,
        using_store(writes=False) if source.startswith(_TRACKED) else nullcontext(),
    ):
        try:
            file = mlflow.artifacts.download_artifacts(
                f"{source}/artifacts/{_FILE}", dst_path=folder, tracking_uri=tracking_uri()
            )
        except (MlflowException, OSError) as error:
            raise VisinferError(f"{reference}: no visinfer model is at {source}") from error
        return Model.load(Location.of(file), trust_code=trust_code, name=reference), found
