"""What --report writes as .html: one page that needs no other file, and runs no script."""

import base64
import tempfile
from collections.abc import Callable, Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from gpuclust import plots
from gpuclust.cli.class_report import ClassReport
from gpuclust.cli.labelling import Census
from gpuclust.cli.summary import SET_ASIDE, cluster_table, counted, figures_of, title_of
from gpuclust.io import provenance
from gpuclust.io.reading import listing
from gpuclust.measures.profiles import Profile, in_words

_FEATURES_SHOWN, _LINES_SHOWN, _CLUSTERS_SHOWN = 30, 8, 100
_OF_NO_EFFECT = (
    "algorithm",
    "checkpoint",
    "compute_labels",
    "copy",
    "copy_x",
    "leaf_size",
    "verbose",
    "verbose_interval",
)
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; overflow-wrap: break-word;
       max-width: 75rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ccc }
h3 { margin-bottom: .3rem }
div { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .7rem; text-align: right; border-bottom: 1px solid #e4e4e4; white-space: nowrap }
th:first-child, td:first-child { text-align: left }
img { max-width: 100%; display: block; margin: 1rem 0 }
</style>
"""


def write_page(
    census: Census,
    summary: dict[str, Any],
    found: Profile | None,
    pictures: dict[str, list[Callable[..., Any]]],
    path: Path,
) -> None:
    """`pictures` has the panels of each, by what it shows."""
    unit = "pixel" if len(census.dataset.shape) == 2 else "row"
    title = title_of(summary, census.dataset.name, unit)
    parts = [_tag("title", title), _tag("h1", title)]
    if census.k:
        header, lines, fixed = cluster_table(summary, unit, _CLUSTERS_SHOWN)
        width = fixed + _FEATURES_SHOWN
        parts += [_tag("h2", "Clusters"), _table(header[:width], (line[:width] for line in lines))]
    parts.append(_tag("p", ", ".join(figures_of(summary))))
    if found is not None:
        parts += _profiles(found)
    parts.append(_tag("h2", "Pictures"))
    parts += [_picture(panels, text) for text, panels in pictures.items() if panels]
    if census.measured and (pairs := ClassReport.of(census).content()["least_separable"][:5]):
        parts += [_tag("h2", "Least separable pairs"), _tag("p", "Jeffries-Matusita distances, from 0 to 2.")]
        parts.append(
            _table(["", "", "distance"], ([*pair["names"], f"{pair['distance']:.3f}"] for pair in pairs))
        )
    set_aside = [
        f"{text}: {counted(summary[key], unit)}." for key, text in SET_ASIDE.items() if summary.get(key)
    ]
    parts.append(_tag("h2", "What was read, and what was left out"))
    parts.append(_list([f"Features: {listing(summary['features'], 200)}", *summary["notes"], *set_aside]))
    parts += [
        _tag("h2", "Settings"),
        _list(provenance.tags().values()),
        _table(["parameter", "value"], _settings(census)),
    ]
    path.write_text(_HEAD + "\n".join(parts) + "\n</html>\n", encoding="utf-8", errors="replace")


def _profiles(found: Profile) -> list[str]:
    parts = [_tag("h2", "What sets each cluster apart")] * bool(len(found.table))
    for cluster, lines in list(found.top(_LINES_SHOWN).groupby("cluster"))[:_CLUSTERS_SHOWN]:
        parts.append(_tag("h3", f"Cluster {cluster}: {counted(int(found.sizes[cluster]), 'row')}"))
        cells = ([*in_words(line), f"{line.effect:+.2f}"] for line in lines.itertuples())
        parts.append(_table(["feature", "here", "in the others", "difference in standard deviations"], cells))
    parts += [_tag("h2", "Against the columns that were left out")] * bool(found.cross_tables)
    for title, table in found.cross_tables.items():
        parts += [
            _tag("h3", title),
            _table(["cluster", *table.columns], table.head(_CLUSTERS_SHOWN).itertuples()),
        ]
    return parts


def _settings(census: Census) -> list[tuple[str, str]]:
    params = census.clusterer.get_params(deep=False) if hasattr(census.clusterer, "get_params") else {}
    return [
        (name, str(value)[:200])
        for name, value in params.items()
        if value is not None and name not in _OF_NO_EFFECT
    ]


def _picture(panels: Sequence[Callable[..., Any]], text: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        plots.save(path := Path(folder, "picture.png"), panels)
        return (
            f'<img alt="{escape(text)}" '
            f'src="data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}">'
        )


def _tag(name: str, text: object) -> str:
    """All text reaches the page through here."""
    return f"<{name}>{escape(str(text))}</{name}>"


def _list(texts: Iterable[object]) -> str:
    return "<ul>" + "".join(_tag("li", text) for text in texts) + "</ul>"


def _table(header: Sequence[object], lines: Iterable[Sequence[object]]) -> str:
    rows = [
        "".join(_tag("th", cell) for cell in header),
        *("".join(_tag("td", cell) for cell in line) for line in lines),
    ]
    return "<div><table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table></div>"
