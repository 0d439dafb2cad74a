#!/usr/bin/env bash
# Check this machine: doctor, the tests and the benchmark, with their records left in a folder.
# It is the image's entry point, and also runs outside Docker wherever gpuclust[test,bench-cuda13] is installed.
#
#   docker/run.sh [gpu|cpu] [FOLDER] [options of `gpuclust bench`...]
set -euo pipefail

mode=${1:-gpu}
results=${2:-results}
shift $(($# < 2 ? $# : 2))
case $mode in
  gpu) export GPUCLUST_BACKEND=cuda; marks=gpu ;;
  cpu) export GPUCLUST_BACKEND=cpu; marks="not (gpu or emulated or nvrtc or install)" ;;
  *) echo "The mode must be gpu or cpu, not '$mode'." >&2; exit 2 ;;
esac

mkdir -p "$results"
if [[ ! -w $results ]]; then
  echo "Cannot write to $results. In Docker, pass --user \"\$(id -u):\$(id -g)\"." >&2
  exit 2
fi
results=$(cd "$results" && pwd)

if ! gpuclust doctor | tee "$results/doctor.txt"; then
  echo "FAILED: the $GPUCLUST_BACKEND backend does not work here; the cause is above. Nothing was measured." >&2
  exit 1
fi

status=0 # After a failed test the benchmark still runs: time on a card may be hard to get again.
(cd "$(dirname "$0")/.." && python -m pytest -p no:cacheprovider -m "$marks" --junitxml "$results/tests.xml") |
  tee "$results/tests.txt" || status=1
gpuclust bench -o "$results/bench.json" --plot "$results/bench.png" "$@" | tee "$results/bench.txt" || status=1
if ((status)); then
  echo "FAILED: see the records in $results." >&2
fi
exit $status
