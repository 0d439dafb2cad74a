"""The rule by which `backend="auto"` gives a job on host data to the card or to the CPU.

The card gets a job only if it is estimated to be clearly faster, its start and the copies included. The CPU's
speeds are measured. **The cards' are not**: they are shares of what data sheets give, to be corrected here
from `gpuclust bench` on a real card.
"""

from gpuclust.backend.cuda.diagnosis import find_card, has_started
from gpuclust.backend.jobs import Job, Work
from gpuclust_cpu.threads import thread_count

#: Steps a second on one thread, from the K-means and distance workloads of docs/benchmarks.md.
CPU_THREAD = Work(values=1e9, screened_terms=400e9, float32_terms=12e9, float64_terms=12e9)
#: A modest card: 300 GB/s, 50 T int8 products a second, 10 TFLOP/s in float32 and 1/64 of that in float64.
WORKSTATION_CARD = Work(values=25e9, screened_terms=10e12, float32_terms=2e12, float64_terms=40e9)
#: The slowest with full float64, an A100: 1.5 TB/s, 300 T int8 products, 19 and 10 TFLOP/s.
DATACENTER_CARD = Work(values=120e9, screened_terms=60e12, float32_terms=4e12, float64_terms=1.5e12)
#: The compute capabilities of such cards.
DATACENTER_CAPABILITIES = ("8.0", "9.0", "10.0")

#: Importing CuPy, starting CUDA and loading compiled kernels, once in a process.
START_SECONDS = 1.5
#: Pageable host memory over PCIe 3.
BUS_BYTES_PER_SECOND = 8e9
#: The launches and the Python between two waits for the card, as in one iteration of K-means.
WAIT_SECONDS = 3e-4
#: How many times faster the card must seem, since each estimate may be off by about that much.
MARGIN = 2.0
#: The share of the card's free memory that a job's own arrays may take. Temporaries need the rest.
USABLE_SHARE = 0.75


def may_pay(job: Job) -> bool:
    """Whether the best card would be worth using. This touches neither the driver nor CuPy."""
    return _is_faster(job, DATACENTER_CARD)


def pays(job: Job) -> bool:
    """Whether this machine's card would be worth using, if it works. A small job never wakes the driver."""
    return may_pay(job) and _is_faster(job, _speeds())


def fits(job: Job, free_bytes: int, streamed: bool) -> bool:
    """Whether a job that pays can have the card, which has `free_bytes`.

    Rows that are `streamed` from disk fit in neither memory. The card takes those if it wins although each
    pass copies them anew, a small share of its memory at a time.
    """
    if job.card_bytes <= USABLE_SHARE * free_bytes:
        return True
    blocks = 8 * job.card_bytes / max(free_bytes, 1)
    in_blocks = job._replace(copied_bytes=job.copied_bytes * job.passes, waits=job.waits * blocks)
    return streamed and _is_faster(in_blocks, _speeds())


def _speeds() -> Work:
    capability = find_card().versions.get("Compute capability")
    # A card that cannot say what it is counts as the best, so that the user hears why it is not used.
    return DATACENTER_CARD if capability in (None, *DATACENTER_CAPABILITIES) else WORKSTATION_CARD


def _is_faster(job: Job, card: Work) -> bool:
    on_cpu = _seconds(job.on_cpu, CPU_THREAD) / thread_count()
    on_card = _seconds(job.on_card, card) + job.copied_bytes / BUS_BYTES_PER_SECOND + job.waits * WAIT_SECONDS
    start = 0.0 if has_started() else START_SECONDS
    return start + MARGIN * on_card < on_cpu


def _seconds(work: Work, speeds: Work) -> float:
    return sum(count / speed for count, speed in zip(work, speeds, strict=True))
