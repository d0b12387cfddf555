"""Finding GPUs. Only what the driver and torch say of the hardware is faked."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from backtest.hardware import devices, nvidia
from backtest.hardware.devices import GB, Gpu, find_hardware

SMI = "GPU-b, 2048, 570.86\nGPU-a, 9216, 570.86\nGPU-c, [N/A], 570.86\n"


@pytest.fixture
def machine(monkeypatch):
    """Two cards, which nvidia-smi lists in another order than CUDA."""
    state = SimpleNamespace(uuids=["a", "b"], contexts=[], smi=SMI, capability=(8, 6))

    def properties(index):
        card = {"name": "Card", "uuid": state.uuids[index], "total_memory": 10 * GB}
        return SimpleNamespace(**card, major=state.capability[0], minor=state.capability[1])

    def memory(index):
        state.contexts.append(index)
        return 5 * GB, 10 * GB

    def run(command, **_):
        if state.smi is None:
            raise FileNotFoundError("nvidia-smi")
        if "--query-gpu=compute_cap" in command:
            return SimpleNamespace(stdout="{}.{}\n".format(*state.capability))
        return SimpleNamespace(stdout=state.smi)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_is_apple_silicon", lambda: False)
    monkeypatch.setattr(nvidia, "has_driver", lambda: True)
    monkeypatch.setattr(nvidia.subprocess, "run", run)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a"])
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(state.uuids))
    monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
    monkeypatch.setattr(torch.cuda, "mem_get_info", memory)
    return state


def failing(text):
    def fail(*_):
        raise RuntimeError(text)

    return fail


def test_torch_is_not_imported_without_a_sign_of_a_gpu_or_a_use_for_one():
    script = (
        "import sys\n"
        "from backtest.hardware import allocation, devices, nvidia\n"
        "devices._is_apple_silicon = nvidia.has_driver = nvidia.has_card = lambda: False\n"
        "found = [devices.find_hardware()]\n"
        "nvidia.has_driver = lambda: True\n"
        "found += [devices.find_hardware(engine='numba'), devices.find_hardware(device='cpu')]\n"
        "print({(each.gpus, each.cause) for each in found}, 'torch' in sys.modules)\n"
    )
    root = Path(__file__).parents[3]
    ran = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert ran.stdout.strip() == "{((), None)} False", ran.stderr


def test_memory_is_read_by_uuid_and_without_a_context(machine):
    found = find_hardware()
    assert found.gpus == (
        Gpu("cuda", "Card", "0", 10 * GB, 9 * GB),
        Gpu("cuda", "Card", "1", 10 * GB, 2 * GB),
    )
    assert (machine.contexts, found.cause, found.versions["NVIDIA driver"]) == ([], None, "570.86")


@pytest.mark.parametrize(
    ("uuid", "visible", "smi"),
    [("c", "0", SMI), ("a", "MIG-1f", SMI), ("a", "0", None), ("a", "0", "Failed\n")],
)
def test_cuda_is_asked_where_the_drivers_tool_cannot_say(machine, monkeypatch, uuid, visible, smi):
    machine.uuids, machine.smi = [uuid], smi
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert [gpu.free for gpu in find_hardware().gpus] == [5 * GB]


@pytest.mark.parametrize(
    ("listed", "seen"),
    [
        ("3, 1", ["3", "1"]),
        ("GPU-b,GPU-a", ["GPU-b", "GPU-a"]),
        ("MIG-GPU-a/1/0", ["MIG-GPU-a/1/0"]),
        ("1,0,9", ["1", "0"]),
        ("1,-1,0", ["1"]),
        ("", []),
        ("-1", []),
    ],
)
def test_only_the_cards_that_the_user_left_visible_are_used(machine, monkeypatch, listed, seen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    found = find_hardware()
    assert ([gpu.visible for gpu in found.gpus], found.cause) == (seen, None)


@pytest.mark.parametrize(
    ("driver", "capability", "build", "updates"),
    [
        ("570.86", (8, 6), "cu126", False),
        ("580.65", (7, 5), "cu130", False),
        ("580.65", (6, 1), "cu126", False),
        ("570.86", (12, 0), "cu130", True),
    ],
)
def test_a_cpu_only_torch_beside_a_card_gets_its_command(
    machine, monkeypatch, driver, capability, build, updates
):
    machine.smi, machine.capability = f"GPU-a, 1, {driver}", capability
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    found = find_hardware()
    assert not found.gpus
    assert "CPU only" in found.cause
    assert "pip install" in found.cause
    assert found.cause.endswith(f"--torch-backend {build} torch")
    assert ("update NVIDIA's driver" in found.cause) == updates


@pytest.mark.parametrize(
    ("capability", "advice"),
    [((6, 1), "cu126 torch"), ((12, 0), "cu130 torch"), ((3, 5), "a newer one"), ((8, 9), None)],
)
def test_a_torch_with_no_code_for_the_card_gets_its_command(machine, capability, advice):
    machine.capability = capability
    found = find_hardware()
    assert (not found.gpus and advice in found.cause) if advice else found.gpus


def test_a_cuda_that_cannot_start_is_the_cause(machine, monkeypatch):
    monkeypatch.setattr(torch.cuda, "init", failing("The NVIDIA driver is too old\nAdvice"))
    found = find_hardware()
    assert not found.gpus
    assert "driver is too old." in found.cause


def test_a_card_that_fails_does_not_spoil_the_rest(machine, monkeypatch):
    machine.uuids = ["c", "a"]
    monkeypatch.setattr(torch.cuda, "mem_get_info", failing("CUDA error: busy or unavailable"))
    assert [gpu.visible for gpu in find_hardware().gpus] == ["1"]
    machine.uuids = ["c"]
    assert "busy or unavailable" in find_hardware().cause


@pytest.mark.parametrize(("vendor", "lost"), [("0x10de", True), ("0x8086", False)])
def test_a_card_with_no_driver_is_noticed(machine, monkeypatch, tmp_path, vendor, lost):
    (tmp_path / "slot").mkdir()
    (tmp_path / "slot" / "vendor").write_text(f"{vendor}\n")
    (tmp_path / "slot" / "class").write_text("0x030000\n")
    monkeypatch.setattr(nvidia, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(nvidia, "has_driver", lambda: False)
    assert ("no driver" in (find_hardware().cause or "")) == lost


def test_apple_silicon_has_no_more_free_than_the_machine(monkeypatch):
    monkeypatch.setattr(devices, "_is_apple_silicon", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 12 * GB)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=7 * GB))
    assert find_hardware().gpus == (Gpu("mps", "Apple silicon", None, 12 * GB, 7 * GB),)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert "macOS" in find_hardware().cause


def test_a_package_that_is_missing_has_no_version():
    assert devices._version("no-such-package") == "not installed"
