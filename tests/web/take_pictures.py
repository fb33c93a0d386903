"""Take the manual's pictures of the demo runs, for `make pictures`."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from commands import serving
from samples.browser import Visitor, chromium
from tracelens.tasks.demo.runs import write_demo_runs

DOCS = Path(__file__).parents[2] / "docs"
WIDTH = 1280
# Each picture's address in the pages, and its height.
PICTURES = {
    "screenshot": ("runs/synthetic-gpu-slow-rank", 692),
    "timeline": ("runs/synthetic-gpu-slow-rank/timeline?step=11&path=11", 876),
    "what-if": ("runs/synthetic-gpu-slow-rank/what-if?like_peers=2", 516),
    "comparison": ("compare?baseline=synthetic-gpu-baseline&candidate=synthetic-gpu-slow-rank", 612),
}


def save_small(screenshot, path):
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    picture.quantize(colors=128, method=Image.Quantize.FASTOCTREE).save(path, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_demo_runs(runs := Path(scratch, "runs"))
        with serving(runs, "--data-dir", Path(scratch, "data")) as client, chromium() as browser:
            visitor = Visitor(browser, client.base_url)
            for name, (address, height) in PICTURES.items():
                visitor.page.set_viewport_size({"width": WIDTH, "height": height})
                save_small(visitor.open(address).screenshot(), DOCS / f"{name}.png")
            assert visitor.take_faults() == []
