"""`python -m gpuclust` is the `gpuclust` command."""

from gpuclust.cli import main

if __name__ == "__main__":  # Worker processes import this module again.
    raise SystemExit(main())
