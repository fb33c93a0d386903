"""The peak rates of devices, by their names in profiles. All are dense: data sheets often quote twice this."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Precision = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8"]

# Each of these quotes the vendors' data sheets. All are on GitHub.
_BOOK = "stas00/ml-engineering, compute/accelerator/README.md"
_TITAN = "pytorch/torchtitan, torchtitan/tools/utils.py"
_INDUCTOR = "pytorch/pytorch, torch/_inductor/analysis/device_info.py"
_SHEETS = "ArthurChiao/arthurchiao.github.io, _posts/2023-10-25-gpu-data-sheets.md"
_VIEWER = "hahnyuan/LLM-Viewer, hardwares/hardware_params.py"
_AMD = "AMD-AGI/TraceLens, MI325X.json"
_ASCEND = "Huawei's msmodeling, for the Atlas A2 313T. The profile does not name the model, and others differ by 20%"

_GB = 10**9


@dataclass(frozen=True)
class DevicePeaks:
    model: str
    # A regular expression for the device's name, in any case.
    named: str
    tflops_per_s: Mapping[Precision, float]
    rate_source: str
    memory_gb_per_s: float | None = None
    memory_source: str | None = None
    # For models that share a name.
    more_memory_than: int = 0


def _rates(half: float, **others: float) -> Mapping[Precision, float]:
    rates: dict[Precision, float] = {"fp16": half, "bf16": half}
    precisions: tuple[Precision, ...] = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8")
    return rates | {precision: others[precision] for precision in precisions if precision in others}


_A100 = _rates(312, fp32=19.5, tf32=156, int8=624)
_H100 = _rates(989, fp32=67, tf32=494.5, fp8=1979, int8=1979)
_H100_PCIE = _rates(756, fp32=51, tf32=378, fp8=1513, int8=1513)
# HF32 is Ascend's tf32. Its rate is not published for this model, and is taken as twice that of fp32.
_ASCEND_910B = _rates(313, bf16=294.9, fp32=83, tf32=166, int8=626)
_V100_SXM = "640 tensor cores x 128 operations x 1,530 MHz; fp32 from " + _SHEETS
_HALVED = _BOOK + "; 16-bit rates and bandwidth are halved, because a card is two devices"

# The first that matches counts. The A800 and H800 are the A100 and H100 with slower links.
DEVICES = [
    DevicePeaks("V100 SXM", r"V100-SXM", {"fp32": 15.7, "fp16": 125}, _V100_SXM, 900, _SHEETS),
    DevicePeaks("V100 PCIe", r"V100-PCIE", {"fp32": 14, "fp16": 112}, f"{_SHEETS}; {_VIEWER}", 900, _SHEETS),
    DevicePeaks("A10", r"\bA10\b", _rates(125, fp32=31.2, int8=250), _SHEETS, 600, _SHEETS),
    DevicePeaks("A30", r"\bA30\b", _rates(165, fp32=10.3, int8=330), _SHEETS, 933, _SHEETS),
    DevicePeaks("A100 PCIe 80 GB", r"\bA[18]00\b.*PCIe", _A100, _BOOK, 1935, _SHEETS, 60 * _GB),
    DevicePeaks("A100 SXM 80 GB", r"\bA[18]00\b", _A100, _BOOK, 2039, _SHEETS, 60 * _GB),
    DevicePeaks("A100 40 GB", r"\bA[18]00\b", _A100, _BOOK, 1555, _VIEWER),
    DevicePeaks("RTX A6000", r"RTX A6000", _rates(154.85), _TITAN, 768, _VIEWER),
    DevicePeaks("L4", r"\bL4\b", _rates(121, fp32=30.3, tf32=60, fp8=242.5, int8=242.5), _SHEETS, 300, _SHEETS),
    DevicePeaks("L20", r"\bL20\b", _rates(119, fp32=59.8, tf32=59.8, int8=239), _SHEETS, 864, _SHEETS),
    DevicePeaks("L40S", r"\bL40S\b", _rates(362, fp32=91.6, tf32=183, fp8=733, int8=733), _BOOK, 860, _BOOK),
    DevicePeaks("H100 PCIe", r"\bH[18]00\b.*PCIe", _H100_PCIE, _BOOK, 2000, _BOOK),
    DevicePeaks("H100 NVL", r"\bH100 NVL", _rates(835), _TITAN, 3900, _BOOK),
    DevicePeaks("H100 SXM", r"\bH[18]00\b(?! NVL)", _H100, _BOOK, 3350, _BOOK),
    DevicePeaks("H200 SXM", r"\bH200\b(?! NVL)", _H100, _BOOK, 4800, _BOOK),
    DevicePeaks("GH200 141 GB", r"\bGH200\b", _H100, _BOOK, 4800, _BOOK, 120 * _GB),
    DevicePeaks("GH200 96 GB", r"\bGH200\b", _H100, _BOOK, 4000, _BOOK),
    DevicePeaks("H20", r"\bH20\b", _rates(148, fp32=44, tf32=74, int8=296), f"{_SHEETS} (unofficial)", 4000, _SHEETS),
    DevicePeaks("B200", r"\bB200\b", _rates(2250, tf32=1125, fp8=4500, int8=4500), _BOOK, 8000, _BOOK),
    DevicePeaks("B300", r"\bB300\b", _rates(2250), _TITAN),
    DevicePeaks("GB200", r"\bGB200\b", _rates(2500, tf32=1250, fp8=5000), _BOOK, 8000, f"the B200's in {_BOOK}"),
    DevicePeaks("GB300", r"\bGB300\b", _rates(2500), _TITAN),
    DevicePeaks("MI210", r"\bMI210", _rates(181, fp64=45.3, fp32=45.3, int8=181), _INDUCTOR, 1600, _INDUCTOR),
    DevicePeaks("MI250X", r"\bMI250X", _rates(191.5, fp32=47.9), _HALVED, 1640, _HALVED),
    DevicePeaks("MI250", r"\bMI250\b", _rates(181, fp32=45.3), _HALVED, 1640, _HALVED),
    DevicePeaks("MI300A", r"\bMI300A", _rates(980.6, fp32=122.6, tf32=490.3, fp8=1961.2), _INDUCTOR, 5300, _INDUCTOR),
    DevicePeaks("MI300X", r"\bMI300X", _rates(1307.4, fp32=163.4, tf32=653.7, fp8=2614.9), _INDUCTOR, 5300, _INDUCTOR),
    DevicePeaks("MI325X", r"\bMI325X", _rates(1300), _TITAN, 6000, _AMD),
    DevicePeaks("MI350X", r"\bMI350X", _rates(2309.6, fp32=144.2, fp8=4614, int8=4614), _INDUCTOR, 8000, _INDUCTOR),
    DevicePeaks("MI355X", r"\bMI355X", _rates(2500), _TITAN),
    DevicePeaks("Ascend 910B", r"Ascend ?910B", _ASCEND_910B, _ASCEND, 1759, _ASCEND),
]


def peaks_of_device(name: str, memory_bytes: int | None = None) -> DevicePeaks | None:
    """None for an unknown device, for a slice of one, and for several different ones."""
    if "MIG" in name or ", " in name:
        return None
    if memory_bytes is None:
        in_name = re.search(r"\b(\d{2})GB", name)
        memory_bytes = int(in_name[1]) * _GB if in_name else 0
    matches = (device for device in DEVICES if re.search(device.named, name, re.IGNORECASE))
    return next((device for device in matches if memory_bytes >= device.more_memory_than), None)
