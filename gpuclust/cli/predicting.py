"""What predict does."""

from pathlib import Path

from gpuclust.cli.labelling import Census
from gpuclust.cli.loading import cells_for, open_input
from gpuclust.cli.matching import match_features
from gpuclust.cli.options import Features, Input, Output
from gpuclust.cli.pictures import check_plot
from gpuclust.cli.results import report, write_results
from gpuclust.cli.summary import summarize
from gpuclust.cli.terminal import progress
from gpuclust.io.models import read_model
from gpuclust.io.outputs import check_outputs


def run_predict(path: Path, source: Input, out: Output, backend: str) -> None:
    check_outputs([out.output, out.plot], [path, *source.files])
    check_plot(out.plot)
    saved = read_model(path, backend)
    *steps, (_, model) = getattr(saved.model, "steps", [("model", saved.model)])
    steps = [step for step in steps if step[1] not in (None, "passthrough")]
    if not hasattr(model, "predict"):
        raise ValueError(
            f"The {type(model).__name__} in {path} has no rule for new rows. Save a model that has one, as "
            "--save always does."
        )
    metric = getattr(model, "metric_", {})
    cells = cells_for(type(model).__name__, metric.get("name"), Features())
    with progress():
        dataset = open_input(source, "numbers" if cells == "either" and metric["words"] is None else cells)
        count = len(saved.features) if saved.features else model.n_features_in_
        match_features(dataset, saved.features or [], saved.named, count, picked=bool(source.columns))
        dataset.categorical |= metric.get("words") is not None
        for part in (model, *(step for _, step in steps)):
            vars(part).pop("feature_names_in_", None)  # They have been matched; the rows come without them.
        census = Census(dataset, model, steps, backend, preview=bool(out.plot))
        write_results(out, census, census.predicted, {}, fitted=False)
    report(summarize(census, model.backend_), dataset, out, [])
