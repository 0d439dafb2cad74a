"""Makes the table of docs/tutorial-table.md in the current folder: python examples/sample_survey.py

The answers are generated: 180 commuters of three kinds, with gaps, and a typing slip that the tutorial finds.
"""

import numpy as np
import pandas as pd

KINDS = {
    "age": ([24, 43, 66], 6),
    "trip_km": ([4, 27, 7], 2),
    "travels_by": ["bike", "car", "bus"],
    "home": ["shared flat", "house", "flat"],
    "exercise": ["often", "never", "sometimes"],
    "season_ticket": ["no", "no", "yes"],
    "district": ["centre", "outskirts", "riverside"],
}


def make(n: int = 180) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=n)
    columns = {}
    for name, typical in KINDS.items():
        if isinstance(typical, tuple):
            columns[name] = np.abs(rng.normal(np.take(typical[0], kinds), typical[1])).round()
        else:
            columns[name] = np.take(typical, np.where(rng.random(n) < 0.8, kinds, rng.integers(3, size=n)))
    table = pd.DataFrame(columns).mask(rng.random((n, len(columns))) < 0.05)
    table.loc[7, "age"] = 999
    table.insert(0, "respondent", [f"R{number:03}" for number in range(1, n + 1)])
    return table


if __name__ == "__main__":
    make().to_csv("survey.csv", index=False, float_format="%g")
