"""The benchmark: our backends beside their peers, in one run."""
