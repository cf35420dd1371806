"""Each stage's result, for a terminal. Users' text is never read as markup."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

_LOG_WIDTH = 200
_MAX_LISTED = 12


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else _LOG_WIDTH
    console.print(table)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_text(each)}" for key, each in value.items()) or "none"
    if isinstance(value, list | tuple):
        more = [f"and {len(value) - _MAX_LISTED} more"] if len(value) > _MAX_LISTED else []
        return (
            ", ".join(
                [
                    *(
                        f"({_text(each)})" if isinstance(each, dict | list) else _text(each)
                        for each in value[:_MAX_LISTED]
                    ),
                    *more,
                ]
            )
            or "none"
        )
    return (
        "–"
        if value is None
        else f"{value:.{4 if abs(value) < 1e4 else 6}g}"
        if isinstance(value, float)
        else str(value)
    )


def _lines(*lines: str | None) -> None:
    print(*(line for line in lines if line), sep="\n")


def _plus_minus(value: float | None, error: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:.{digits}f}" + ("" if error is None else f" ± {error:.{digits}f}")


def fetch(result: Any) -> None:
    _lines(*result.files, f"Credit: {result.credit}.")


def inspect(descriptions: list[dict[str, Any]]) -> None:
    hidden = (
        "path",
        "kind",
        "provenance",
        "search",
        "observed",
        "source_settings",
        "training_simulations",
        "versions",
        "comparison",
        "fov_uas",
    )
    for each in descriptions:
        shown = {
            key: value
            for key, value in each.items()
            if key not in hidden and "fingerprint" not in key and value not in ("", None)
        }
        labels = [(f"label {name}", values) for name, values in shown.pop("labels", {}).items()]
        print(f"{each['path']}: {each['kind']}")
        for key, value in [*shown.items(), *labels]:
            print(f"  {key:26}{_text(value)}")


def observe(result: Any) -> None:
    _table(["Coverage", "Rows"], result.coverages.items())
    tracks = f", {result.random_tracks} random tracks" if result.random_tracks else ""
    summary = f"{result.frames:,} frames of {result.simulations} simulations, {result.draws} draws each{tracks}"
    cut = result.field and f"The files' fields of view differ, so every frame was cut to {result.field}."
    skipped = [f"Skipped {fault}" for fault in result.skipped]
    wrote = f"Wrote {result.dataset}: {summary}. Files read: {result.files_observed:,}."
    _lines(cut, *result.notes, *skipped, wrote, result.limits)


def mock(result: Any) -> None:
    _lines(
        *(f"Wrote {file}" for file in result.files),
        f"Frame {result.frame}, {result.noise} noise. Truth: {_text(result.truth)}.",
        result.limits,
    )


def sweep(result: Any, *, brief: bool = False) -> None:
    rows = result.leaderboard[:_MAX_LISTED]
    scores = [key for key in rows[0] if key == "score" or key.startswith("rmse_")]
    columns = ["trial", "status", "family", *scores]

    def settings(row: dict[str, Any]) -> str:
        own = {key: value for key, value in row.items() if key not in (*columns, "error") and not key.startswith("r2_")}
        return str(row["error"] or " ".join(f"{key}={_text(value)}" for key, value in own.items()))

    _table([*columns, "settings"], ([*map(row.get, columns), settings(row)] for row in rows))
    print(
        f"Search scores (mean of 1 − R², optimistic): {result.split} split, {result.noise} noise, {result.scored_on}."
    )
    others = [f"{each.name}/{each.version} is the best {each.family} of this sweep." for each in result.registered[1:]]
    _lines(result.registered[0].outcome, *others, *([] if brief else [*result.notes, result.limits]))


def ensemble(result: Any) -> None:
    summary = f"Trained {result.members} members of {len(result.configs)} configurations."
    _lines(summary, f"Search scores: {_text(result.registered.scores)}.", result.registered.outcome, *result.notes)


def evaluate(result: Any, *, brief: bool = False) -> None:
    print(
        f"{result.model}, {result.kind}: {result.frames:,} frames, {result.split} split, {result.noise} noise, "
        f"{result.coverage}."
    )
    parts = {"model": result.parameters}
    if result.excluded:
        parts[f"test: excluded {_text(list(result.excluded['simulations']))}"] = result.excluded["parameters"]
    parts |= {f"baseline: {name}": each for name, each in result.baselines.items()}
    if not brief:
        parts |= {f"{name} spins": each for name, each in result.spins.items()} | result.simulations
    for name, scores in result.parameters.items():
        keys = ("rmse", "r2", "coverage", "width")
        rows = (
            [label, *(_plus_minus(each[name][key], each[name][f"{key}_error"]) for key in keys)]
            for label, each in parts.items()
        )
        _table([scores["unit"] if name in ("spin", "r_high") else name, "RMSE", "R²", "90% coverage", "Width"], rows)
        _lines(f"Accuracy: {scores['accuracy']:.1%}" if "accuracy" in scores else None)
    withheld = None if result.withheld is None else f"The verdict withholds {result.withheld:.1%} of these frames."
    _lines(withheld, *result.notes, None if brief else result.limits, f"Report: {result.report}")


def infer(result: Any) -> None:
    names = [target["name"] for target in result.provenance["model"]["targets"]]

    def cells(parameters: Any) -> list[str]:
        return [str(parameters[name]) if parameters else "withheld" for name in names]

    rows = [
        [
            each.file.rpartition("/")[2] + " (mock)" * each.mock,
            each.rows_used,
            each.verdict,
            each.p_value and f"{each.p_value:.2g}",
            *cells(each.parameters),
        ]
        for each in result.observations
    ]
    _table(
        ["Observation", "Rows", "Verdict", "p", *names],
        rows + ([["pooled", "", "", "", *cells(result.pooled)]] if result.pooled else []),
    )
    _lines(
        f"Medians and 90% intervals, from {result.model}.",
        *(
            f"Rows of {given['file'].rpartition('/')[2]}: {counts}."
            for each in result.observations
            for given, counts in zip(each.inputs, each.rows, strict=True)
            if counts.flagged or len(counts.unused) > 1 or len(result.observations) == 1
        ),
        *result.notes,
        result.limits,
        result.report and f"Report: {result.report}",
    )


def attribute(result: Any) -> None:
    print(
        f"{result.model}: δMSE with each {result.by} group {result.method}; {result.split} split, {result.noise} noise."
    )
    rows = (
        [
            each["number"],
            each["name"],
            each["rows_used"],
            *(_plus_minus(each["delta_mse"][name], each["error"][name], 4) for name in result.mse),
        ]
        for each in result.groups
    )
    _table(["Group", "Name", "Rows used", *result.mse], rows)
    _lines(f"MSE with all rows: {_text(result.mse)}.", *result.notes, result.limits, f"Report: {result.report}")


def reproduce(result: Any) -> None:
    _lines(*result.notes, result.limits, f"Wrote {len(result.files)} files. Report: {result.report}")


def doctor(result: Any) -> None:
    _table(["Node", "Check", "Outcome", "Detail"], (vars(check).values() for check in result.checks))
    outcomes = Counter(check.outcome for check in result.checks)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()) + ".")


def demo(result: Any) -> None:
    sweep(result.sweep, brief=True)
    print()
    evaluate(result.evaluation, brief=True)
    print(f"Attribution: {result.attribution.report}\n")
    infer(result.inference)
    if result.truth:
        print(
            f"Truth: spin {result.truth['spin']:g}, r_high {result.truth['r_high']:g}, "
            "of a simulation kept out of training."
        )
