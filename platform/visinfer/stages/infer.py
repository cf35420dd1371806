"""`infer`: a verdict and an estimate for each observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from visinfer.analysis.inference import Estimate, caveats, estimate
from visinfer.analysis.parameters import Parameter, parameters_of
from visinfer.analysis.pooling import pool
from visinfer.io.location import Pathlike
from visinfer.io.storage import storage
from visinfer.registry.results import log_result
from visinfer.reports.outputs import result_folder, to_json, write_files
from visinfer.runtime.provenance import stamp
from visinfer.stages.load_model import ModelLike, load_model
from visinfer.vlbi.reading import ObservationLike, as_list, read_observation


@dataclass(frozen=True)
class Inference:
    """`pooled` is for two or more estimates of one campaign. `report` is the path of the HTML page."""

    model: str
    observations: list[Estimate]
    pooled: dict[str, Parameter] | None
    notes: list[str]
    limits: str
    report: str | None
    provenance: dict[str, Any]


def infer(
    model: ModelLike,
    observations: ObservationLike | Sequence[ObservationLike],
    *,
    report: bool = False,
    out: Pathlike | None = None,
    allow_uncalibrated: bool = False,
    trust_code: bool = False,
) -> Inference:
    """Give a verdict and an estimate for each observation.

    Args:
        model: NAME, NAME@alias, NAME/version, an MLflow URI, or what `load_model` returned.
        observations: UVFITS files, text tables or ehtim Obsdata. A sequential model takes them as its epochs.
        report: Also write the report, and log it.
        out: A folder or URI for the report, which it then writes.
        allow_uncalibrated: Use a model that was trained without station phases, as the paper does.
        trust_code: Let a user's own network run the code that is stored with it.

    Returns:
        An estimate for each observation, and a pooled one for a campaign.

    Example:
        >>> visinfer.infer("m87", "april6.uvfits").observations[0].parameters["spin"].median
    """
    folder = result_folder(out, "infer") if out or (report and storage().is_writable()) else None
    trained, version = load_model(model, trust_code=trust_code)
    read = [read_observation(each, trained.source.pointing) for each in as_list(observations)]
    estimates = estimate(trained, read, allow_uncalibrated=allow_uncalibrated)

    posterior, remarks = pool(trained, estimates, read)
    pooled, notes = None if posterior is None else parameters_of(posterior, trained), caveats(trained) + remarks
    if report and not folder:
        notes.append("No report was written, because the home is read-only; pass --out for one.")
    if allow_uncalibrated and not trained.simulator.is_like_real_data:
        notes.append("The model was trained without station phases. On real data its numbers reflect the atmosphere.")
    inputs = [each for found in estimates for each in found.inputs]
    provenance = {"model": trained.summary() | {"reference": str(version)}, "inputs": inputs} | stamp()
    page = str(folder / "report.html") if folder else None
    result = Inference(str(version), estimates, pooled, notes, trained.metadata.limits, page, provenance)
    if folder:
        from visinfer.reports.inference import inference_files

        files = inference_files(trained, result, posterior) | {"result.json": to_json(result).encode()}
        write_files(folder, files)
        shown = pooled or (estimates[0].parameters if len(estimates) == 1 else None) or {}
        metrics = {
            f"{name}_{key}": getattr(each, key) for name, each in shown.items() for key in ("median", "lower", "upper")
        }
        log_result("infer", version, files, {"files": [each["file"] for each in inputs]}, metrics)
    return result
