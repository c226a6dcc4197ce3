"""What the node's fonts can draw. Pixels depend on them, so the manifest records them."""

import shutil
import subprocess
from typing import Any

from pixelrag.corpus.rendering.tab import Tab

SAMPLES = {"Latin": "Ag", "Chinese": "汉语", "Japanese": "あカ", "Korean": "한글"}

# Without a font, any two characters come out as the same box, or as nothing.
DRAWS_DIFFERENTLY = """(pair) => new Set([...pair].map((character) => {
  const pen = new OffscreenCanvas(40, 40).getContext("2d");
  pen.font = "32px sans-serif";
  pen.fillText(character, 2, 32);
  return pen.getImageData(0, 0, 40, 40).data.join();
})).size === 2"""


def describe_fonts(tab: Tab) -> dict[str, Any]:
    missing = [name for name, pair in SAMPLES.items() if not tab.evaluate(f"({DRAWS_DIFFERENTLY})('{pair}')")]
    families = []
    if shutil.which("fc-list"):
        listing = subprocess.run(["fc-list", "--format", "%{family[0]}\n"], capture_output=True, text=True, check=False)
        families = sorted(set(listing.stdout.splitlines()))
    return {"fonts": families, "missing_fonts": missing}
