"""Which backend runs, and what a user is told, when NVIDIA's driver or CuPy is missing or at fault."""

import multiprocessing
import os
import sys
from types import SimpleNamespace

import pytest

from gpuclust.backend import dispatch
from gpuclust.backend.cuda import diagnosis
from gpuclust.backend.dispatch import CudaUnavailableError, get_backend


class Driver:
    """Like the real one, it refuses a child that was forked after it started."""

    def __init__(self, status=0, version=13_000, capability=(8, 6)):
        self.status, self.version, self.capability, self.owner = status, version, capability, None

    def cuInit(self, flags):
        self.owner = self.owner or os.getpid()
        return self.status if self.owner == os.getpid() else 3

    def cuDeviceGetCount(self, count):
        count._obj.value = 1
        return 0

    def cuDriverGetVersion(self, version):
        version._obj.value = self.version

    def cuDeviceGetName(self, name, size, device):
        name.value = b"Test Card"

    def cuDeviceGetAttribute(self, value, attribute, device):
        value._obj.value = self.capability[attribute - 75]


def cupy(version="14.2.0", runtime=13_020):
    return SimpleNamespace(
        __version__=version, cuda=SimpleNamespace(runtime=SimpleNamespace(runtimeGetVersion=lambda: runtime))
    )


def failing(message):
    def kernel():
        raise RuntimeError(message)

    return kernel


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Sets up a machine. By default all on it works."""

    def missing():
        raise OSError("libcuda.so.1: cannot open shared object file")

    def set_up(driver=Driver, library=cupy, kernel=lambda: None, display="0x10de"):
        (tmp_path / "slot").mkdir()
        (tmp_path / "slot/vendor").write_text(f"{display}\n")
        (tmp_path / "slot/class").write_text("0x030200\n")
        loaded = driver and driver()
        monkeypatch.setattr(diagnosis, "_PCI_DEVICES", tmp_path)
        monkeypatch.setattr(diagnosis, "_load_driver", (lambda: loaded) if driver else missing)
        monkeypatch.setattr(diagnosis, "_run_a_kernel", kernel)
        monkeypatch.setitem(sys.modules, "cupy", library and library())

    monkeypatch.delenv("GPUCLUST_BACKEND", raising=False)
    monkeypatch.setattr(dispatch, "CudaBackend", lambda: SimpleNamespace(name="cuda"))
    diagnosis.forget()
    dispatch._warn_once.cache_clear()
    yield set_up
    diagnosis.forget()


def test_a_working_card_is_chosen(machine):
    machine()
    assert [get_backend(name).name for name in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]
    found = diagnosis.diagnose()
    assert (found.name, found.cause, found.remedy) == ("Test Card", None, None)
    assert list(found.versions.values()) == ["8.6", "13.0", "14.2.0", "13.2"]


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        ({"driver": None}, "card but no driver. Install NVIDIA's driver"),
        ({"driver": lambda: Driver(status=34)}, "card but no driver"),
        ({"driver": lambda: Driver(status=803)}, "error 803. See what nvidia-smi says"),
        ({"driver": lambda: Driver(capability=(7, 0))}, "Test Card has compute capability 7.0"),
        ({"driver": lambda: Driver(version=11_080)}, "supports CUDA 11.8.* version 525"),
        ({"driver": lambda: Driver(version=12_040)}, r"built for CUDA 13, .* supports 12.*\[cuda12\]"),
        ({"library": None}, r'CuPy is not installed.*pip install ".\[cuda13\]"'),
        ({"library": lambda: cupy("13.6.0")}, "CuPy is version 13.6.0"),
        ({"kernel": failing("Failure finding\n libnvrtc.so")}, "finding libnvrtc.so.*pip install"),
        ({"kernel": failing("cudaErrorMemoryAllocation: out of memory")}, "what else is using the card"),
    ],
)
def test_an_unusable_card_warns_once_or_raises(machine, fault, advice):
    machine(**fault)
    with pytest.warns(RuntimeWarning, match=advice) as caught:
        names = [get_backend("auto").name for _ in range(3)]
    assert (names, len(caught)) == (["cpu"] * 3, 1)
    with pytest.raises(CudaUnavailableError, match=advice):
        get_backend("cuda")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "bare", [{"driver": None, "display": "0x8086"}, {"driver": lambda: Driver(status=100)}]
)
def test_no_card_is_no_news_unless_one_is_demanded(machine, monkeypatch, bare):
    machine(**bare)
    assert get_backend("auto").name == "cpu"
    monkeypatch.setenv("GPUCLUST_BACKEND", "cuda")
    with pytest.raises(CudaUnavailableError, match='GPUCLUST_BACKEND is "cuda"'):
        get_backend("auto")


def test_the_cpu_never_touches_the_driver(machine):
    machine()
    get_backend("cpu"), get_backend("portable")
    assert diagnosis._load_driver().owner is None


def _choose_in_child():
    with pytest.warns(RuntimeWarning, match="forked"):
        assert get_backend("auto").name == "cpu"
    with pytest.raises(CudaUnavailableError, match="spawn"):
        get_backend("cuda")


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_moves_to_the_cpu(machine):
    machine()
    assert get_backend("auto").name == "cuda"
    child = multiprocessing.get_context("fork").Process(target=_choose_in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
