"""Users' own layout conversions: format_convert/convert_X_to_Y.py, with convert(shape_from, shape_to, array)."""

import functools
import runpy
from pathlib import Path

import numpy as np

from tracelens.loaders.dumps.layouts import DeviceLayout, LayoutError
from tracelens.model.errors import ParameterError
from tracelens.model.tensors import Tensor

_globals_of = functools.cache(runpy.run_path)


def scripts_folder(given: Path) -> Path:
    for folder in (given / "format_convert", given):
        if any(folder.glob("convert_*_to_*.py")):
            return folder.absolute()
    raise ParameterError(f"--custom_script_path: {given} holds no format_convert/convert_X_to_Y.py.")


def script_for(folder: Path | None, source: str, target: str) -> Path | None:
    script = folder and folder / f"convert_{source}_to_{target}.py"
    return script if script and script.is_file() else None


def run_script(script: Path, device: DeviceLayout, shape: tuple[int, ...] | None, tensor: Tensor) -> Tensor:
    try:
        result = _globals_of(str(script))["convert"](
            list(device.shape), list(shape or device.original_shape or ()), tensor.flatten()
        )
    except (Exception, SystemExit) as error:
        raise LayoutError(f"{script.name} failed with {type(error).__name__}: {error}.") from error
    if not isinstance(result, np.ndarray) or result.dtype.kind not in "biufc":
        raise LayoutError(f"{script.name} did not return a numpy array of numbers.")
    return result
