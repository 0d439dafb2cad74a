"""bench: our backends beside their peers."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpuclust.cli.terminal import printable, progress

_HEADLINE = ["pixels", "table", "patches", "embeddings", "uniform", "tokens"]
_CARD_ROWS = 20


def bench(
    workloads: Annotated[
        list[str] | None,
        typer.Argument(help="Workloads, families or all; by default the six of K-means.", metavar="NAME"),
    ] = None,
    size: Annotated[
        float | None,
        typer.Option(help="Times the usual rows: 1, or 20 for the default six on a card.", metavar="FACTOR"),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("--file", help="Time K-means on this table, array or scene.", metavar="FILE"),
    ] = None,
    clusters: Annotated[
        int, typer.Option("-k", "--clusters", help="The clusters for --file.", min=1, metavar="K")
    ] = 8,
    backend: Annotated[
        list[str] | None, typer.Option(help="By default cpu, and cuda if it works.", metavar="NAME")
    ] = None,
    peers: Annotated[bool, typer.Option(help="Also time the peers that are installed.")] = True,
    repeats: Annotated[
        int, typer.Option(help="Timed runs of each; 0 times the checked run alone.", min=0, metavar="N")
    ] = 3,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Write the record as JSON.", metavar="FILE")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the chart: .png, .svg or .pdf.", metavar="FILE")
    ] = None,
    avx2: Annotated[bool, typer.Option("--avx2", help="Hold us and the peers to AVX2.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="Name the workloads and stop.")] = False,
) -> None:
    """Time each backend beside the peers, and check what each one returns."""
    from gpuclust.bench.blas import hold_to_avx2

    if avx2:  # Before anything imports Numba.
        hold_to_avx2()
    from gpuclust.backend.dispatch import get_backend
    from gpuclust.bench import machine, report, runner
    from gpuclust.data.checks import check_number
    from gpuclust.extras import require
    from gpuclust.io.outputs import check_outputs, check_suffix, staged

    if listing:
        for family, members in runner.families().items():
            print(f"{family}: {' '.join(each.name for each in members)}")
        return
    check_outputs([output, plot], [file] if file else [])
    if plot:
        check_suffix(plot, (".png", ".svg", ".pdf"), "the chart")
        require("matplotlib", "plot", "The chart")
    backends = [get_backend(name) for name in dict.fromkeys(backend or ["cpu", get_backend("auto").name])]
    on_card = any(each.name == "cuda" for each in backends)
    chosen = runner.select(workloads or ([] if file else _HEADLINE + ["flash"] * on_card))
    chosen += [_own(file, clusters)] if file else []
    if size is None:
        size = _CARD_ROWS if on_card and not workloads and not file else 1
    check_number("--size", size, 0, 1e6, above=True)
    hardware = machine.describe()
    processor = f"{hardware['processor']} ({hardware['vectors']}), {hardware['threads']} threads"
    title = f"{processor}; {hardware['card'] or 'no CUDA card'}"
    record, results = _run(chosen, size, backends, title, peers=peers, repeats=repeats)
    with staged() as put:
        if output:
            put(
                output,
                lambda draft: report.write_record(
                    draft, {"hardware": hardware, "size": size, **record}, results
                ),
            )
        if plot:
            put(plot, lambda draft: report.draw(draft, results, title))
    ours = [entry for result in results for entry in result.entries if entry.backend]
    if any(entry.checks.get("wrong labels") for entry in ours):
        print("FAILED: gpuclust gave labels that float64 does not.")
        raise typer.Exit(1)


def _run(
    chosen: list[Any], size: float, backends: list[Any], title: str, **options: Any
) -> tuple[dict[str, Any], list[Any]]:
    from rich.console import Console

    from gpuclust.bench import machine, report, runner

    console, named = (
        Console(width=None if Console().is_terminal else 160),
        {each.name: each for each in backends},
    )
    limits = {name: machine.measure_limits(each) for name, each in named.items() if name != "portable"}
    print(printable(title))
    for name, limit in limits.items():
        print(f"{name} limits: {limit.bandwidth / 1e9:,.0f} GB/s, {limit.arithmetic / 1e9:,.0f} GFLOP/s")
    results, crossovers = [], {}
    for workload in chosen:
        with progress():
            results.append(runner.run_workload(workload, size, backends, limits, **options))
        print()
        console.print(report.table(results[-1]))
        if "cpu" in named and any(entry.name.endswith(runner.TRANSFER) for entry in results[-1].entries):
            crossovers[workload.name] = runner.crossover(workload, size, named["cpu"], named["cuda"])
            print(printable(f"Transfer included, {crossovers[workload.name]}."))
    for name, speedup in report.mean_speedups(results).items():
        print(f"{name}: {speedup:.2f} times the speed of each workload's fastest peer (geometric mean)")
    if "cuda" not in named:
        print("No card was timed, so the size at which one overtakes the CPU is not known.")
    return {
        "limits": {name: limit._asdict() for name, limit in limits.items()},
        "crossovers": crossovers,
    }, results


def _own(path: Path, k: int) -> Any:
    """A workload of the user's rows. A size factor takes the first rows, or repeats them."""
    import numpy as np

    from gpuclust.bench.workload import Workload
    from gpuclust.bench.workloads.kmeans import fixed_job
    from gpuclust.data.checks import check_enough_rows
    from gpuclust.data.inputs import in_memory
    from gpuclust.io.inputs import open_dataset

    rows = in_memory(np.ma.concatenate(list(open_dataset([path]).blocks())), "cpu").rows
    check_enough_rows(len(rows), k, "-k")
    return Workload(
        printable(path.name),
        lambda size: fixed_job(np.resize(rows, (max(round(len(rows) * size), k), rows.shape[1])), k),
    )
