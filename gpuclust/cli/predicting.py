"""What predict does."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from gpuclust.backend.jobs import Rows
from gpuclust.cli.labelling import Census, check_incomplete, require_labelling_time
from gpuclust.cli.likeness import check_bands, check_values
from gpuclust.cli.loading import cells_for, files_of, open_input, reading_for
from gpuclust.cli.matching import match_features
from gpuclust.cli.options import Classifying, Features, Input, Output, given
from gpuclust.cli.outliers import Scoring, check_scores_output
from gpuclust.cli.probabilities import check_probabilities_output, write_probabilities
from gpuclust.cli.refusals import in_terms_of_options
from gpuclust.cli.results import Writers, check_formats, report, write_results
from gpuclust.cli.sparse import predict_sparse
from gpuclust.cli.summary import summarize
from gpuclust.cli.terminal import progress
from gpuclust.cluster.labellers import BySignature
from gpuclust.io.dataset import Dataset
from gpuclust.io.inputs import is_table, open_dataset
from gpuclust.io.legends import LAST_CLASS
from gpuclust.io.models import Saved, read_model
from gpuclust.io.outputs import check_outputs
from gpuclust.io.ranges import EvenSample
from gpuclust.io.rasters import Raster
from gpuclust.io.reading import Reading, listing
from gpuclust.io.sparse import SparseFile, is_sparse_file
from gpuclust.io.tables.mixed import has_leading_zeros
from gpuclust.io.tables.table import Table
from gpuclust.measures.signatures import Signatures
from gpuclust.outliers.base import Detector


def run_predict(
    path: Path,
    source: Input,
    out: Output,
    classifying: Classifying,
    force: bool,
    probabilities: Path | None,
    incomplete: bool,
    backend: str,
) -> None:
    check_outputs([*out.files, probabilities], [path, *files_of(source)])
    check_formats(out)
    saved = read_model(path, backend)
    if len(source.files) == 1 and is_sparse_file(source.files[0]):
        others = bool(probabilities or incomplete) or classifying != Classifying()
        predict_sparse(out, saved.model, cast(SparseFile, open_input(source, sparse=True)), others)
        return
    *steps, (_, stored) = getattr(saved.model, "steps", [("model", saved.model)])
    steps = [step for step in steps if step[1] not in (None, "passthrough")]
    _check_rule(stored, classifying, path)
    if probabilities is not None and not hasattr(stored, "predict_proba"):
        raise ValueError(
            f"--probabilities needs a mixture or fuzzy c-means, and {path} has a {type(stored).__name__}."
        )
    with progress():
        dataset = _open(source, saved, stored)
        check_probabilities_output(probabilities, dataset)
        model = stored
        if isinstance(stored, Signatures):
            model = _by_signatures(stored, classifying, dataset, backend)
        transformers = [step for _, step in steps]
        for part in (model, *transformers):
            vars(part).pop("feature_names_in_", None)  # They have been matched; the rows come without them.
        model._choose_once(Rows(dataset.n_rows, len(dataset.chosen)))
        require_labelling_time(model, dataset.n_rows)
        census = Census(dataset, model, steps, backend, out)
        if incomplete:
            check_incomplete(dataset, model, steps)
        census.labels_incomplete = incomplete
        if isinstance(model, Detector) and (out.report or out.heatmap):
            raise ValueError("--report and --heatmap describe clusters, and this model scores outliers.")
        if not force and saved.version > 1:  # A model of version 1 labels all that it did.
            census.sample = EvenSample()
            if not source.columns:
                check_bands(saved, dataset)

        def check() -> None:
            if census.sample is not None:
                check_values(saved, model, transformers, dataset, census.sample)

        scoring = Scoring(census, census.predicted) if isinstance(model, Detector) else None
        with in_terms_of_options((), dataset.first_label):
            if scoring:
                check_scores_output(out, dataset)
                scoring.write(out, {}, check)
            else:
                writers: Writers = {probabilities: partial(write_probabilities, census)}
                describe = partial(_describe, census, stored)
                summary = write_results(
                    out, census, census.predicted, writers, describe, fitted=False, check=check
                )
    if scoring:
        scoring.report(out, dataset.row_names(), [])
        return
    report(summary, dataset, out, [probabilities])


def _describe(census: Census, stored: Any) -> dict[str, Any]:
    summary = summarize(census, census.model.backend_)
    if isinstance(stored, Signatures):
        summary |= _own_classes(summary, census.model.signatures_.classes, stored.classes)
    return summary


def _check_rule(model: Any, classifying: Classifying, path: Path) -> None:
    if isinstance(model, Signatures):
        return
    if not hasattr(model, "predict"):
        raise ValueError(
            f"The {type(model).__name__} in {path} has no rule for new rows. Save a model that has one, as "
            "--save always does."
        )
    if classifying != Classifying():
        raise ValueError(
            f"--classify, --reject and --regularization are for Signatures; {path} has its rule."
        )


def _open(source: Input, saved: Saved, model: Any) -> Dataset:
    """The new data, read as the model's was, with the model's features chosen."""
    metric = getattr(model, "metric_", {})
    cells = cells_for(type(model), metric.get("name"), Features())
    reading = reading_for(source, "numbers" if cells == "either" and metric["words"] is None else cells)
    count = model.means.shape[1] if isinstance(model, Signatures) else model.n_features_in_
    count = len(saved.features) if saved.features else count
    reading = replace(reading, complete_rows=True)  # No feature of a model can be left out to save rows.
    reading = _as_remembered(reading, saved, count, table=is_table(source.files[0]))
    dataset = open_dataset(source.files, reading)
    match_features(
        dataset,
        saved.features or [],
        saved.named,
        count,
        picked=bool(source.columns),
        n_columns=saved.origin and saved.origin.n_columns,
        strict=saved.version > 1,
    )
    if isinstance(dataset, Table):
        kinds = zip(dataset.chosen, getattr(model, "kinds_", None) or metric.get("kinds") or (), strict=False)
        dataset.of_levels = frozenset(column for column, kind in kinds if kind != "interval")
        levels = zip(
            dataset.chosen, getattr(model, "levels_", None) or metric.get("levels") or (), strict=False
        )
        dataset.of_codes = frozenset(column for column, known in levels if has_leading_zeros(known or ()))
    dataset.categorical |= metric.get("words") is not None
    return dataset


def _as_remembered(reading: Reading, saved: Saved, count: int, table: bool) -> Reading:
    """The user's options win over what the model remembers, but marks of missing values add up."""
    imaging, origin = reading.imaging, saved.origin
    if origin is None:  # Version 1 was fitted on stored values, and in Python rasterio gives those too.
        imaging = replace(imaging, values=imaging.values or "stored", band_count=count)
        return replace(reading, imaging=replace(imaging, version_1=saved.version == 1))
    imaging = replace(
        imaging,
        values=imaging.values or origin.values,
        palette=imaging.palette or origin.palette,
        band_count=origin.n_columns,
    )
    marks = origin.nodata if table else origin.nodata_numbers
    return replace(reading, imaging=imaging, nodata=[*marks, *reading.nodata])


def _by_signatures(
    stored: Signatures, classifying: Classifying, dataset: Dataset, backend: str
) -> BySignature:
    """Classes keep their numbers where the output can hold them. Others are numbered in their order."""
    classes, first = stored.classes, dataset.first_label
    if classes.dtype.kind in "iuf" and np.isin(classes, np.arange(LAST_CLASS + 1)).all():
        labels = classes.astype(np.int64) - min(first, int(classes.min()))  # A map has no class 0.
    else:
        labels = np.arange(len(classes))
    legend = dict(zip((labels + first).tolist(), classes.tolist(), strict=True))
    if any(number != name for number, name in legend.items()):
        pairs = [f"{number} = {name}" for number, name in legend.items()]
        dataset.notes.append(f"Classes: {listing(pairs, len(pairs))}.")
        if isinstance(dataset, Raster):
            dataset.legend = legend
    signatures = Signatures(stored.counts, stored.means, stored.covariances, labels, stored.noise)
    options = given(reject=classifying.reject, regularization=classifying.regularization)
    return BySignature.of(signatures, classifying.classify or "likelihood", **options, backend=backend)


def _own_classes(summary: dict[str, Any], labels: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """The summary's lists without the numbers that are no class."""
    return {
        "n_clusters": len(labels),
        "labels": (labels + summary["first_label"]).tolist(),
        "classes": classes.tolist(),
        **{
            key: summary[key] and [summary[key][label] for label in labels]
            for key in ("sizes", "areas_km2", "centers", "deviations")
        },
    }
