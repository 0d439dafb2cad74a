"""Readers of the outside results in the `data` folder."""

import json

import numpy as np
import pandas as pd

R_TABLES = ["agriculture", "housevotes84", "iris", "ruspini", "usarrests"]


def textbook(data, name):
    return next(
        case for case in json.loads((data / "textbook.json").read_text("utf-8")) if case["id"] == name
    )


def r_cases(data, algorithm):
    """(features as a DataFrame, case) for each result of R's for this algorithm."""
    found = []
    for table in R_TABLES:
        record = json.loads((data / "r" / f"{table}.json").read_text("utf-8"))
        frame = pd.read_csv(data / "r" / f"{table}.csv")[record["features"]]
        found += [(frame, case) for case in record["cases"] if case["algorithm"] == algorithm]
    assert found
    return found


def points(data, name):
    """A set of 2-d points, and its true labels."""
    table = pd.read_csv(next((data / "points").glob(f"{name}.csv*")))
    return table[["x", "y"]].to_numpy(np.float64), table["label"].to_numpy()


def same_partition(a, b):
    """Whether two labellings differ only in the names of their clusters."""
    a, b = np.asarray(a).tolist(), np.asarray(b).tolist()
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def family_cases(data, *algorithms):
    """R's cases of these algorithms, each with its rows."""
    for path in sorted((data / "r").glob("*_families.json")):
        found = json.loads(path.read_text(encoding="utf-8"))
        for case in (case for case in found["cases"] if case["algorithm"] in algorithms):
            X = pd.read_csv(path.with_name(found["csv"]))[found["features"]].to_numpy(float)
            yield (
                (X - X.mean(axis=0)) / X.std(axis=0, ddof=1) if found["scaling"] == "zscore_ddof1" else X,
                case,
            )
