from dataclasses import replace

import numpy as np
from scipy.special import j0

from devkit.inputs import build
from tests.training.test_fitting import job_of, model_of
from visinfer.analysis.inference import estimate
from visinfer.vlbi.reading import read_observation
from visinfer.vlbi.sky import RAD_PER_UAS


def test_sources_unlike_the_bundled_library_are_withheld(dataset, mock_file, tmp_path):
    recipe = replace(dataset.recipe, coverages=dataset.recipe.coverages[:1], stokes="I", draws=8)
    model = model_of(job_of(build("bundled", recipe, tmp_path / "data"), tmp_path, "mlp", {"epochs": 1}))
    like = read_observation(mock_file)
    u, v = like.coverage.u * RAD_PER_UAS, like.coverage.v * RAD_PER_UAS
    point, binary = 0.5 + 0 * u, 0.3 + 0.2 * np.exp(2j * np.pi * 40 * u)
    half_ring, too_bright = 0.5 * j0(np.pi * 21 * np.hypot(u, v)), 20 * like.visibilities[0]
    unlike = [replace(like, visibilities=values * np.eye(4, 1)) for values in (point, binary, half_ring, too_bright)]
    found = estimate(model, [like, *unlike])
    assert [each.verdict for each in found] == ["consistent with the library", *["outside the library"] * 4]
    assert [each.parameters for each in found[1:]] == [None] * 4
