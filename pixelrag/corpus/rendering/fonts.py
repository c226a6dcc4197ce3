"""What the node's fonts can draw. Pixels depend on them, so the manifest records them."""

import re
import shutil
import subprocess
import unicodedata
from typing import Any

from pixelrag.corpus.rendering.tab import Tab

INSTALL_FONTS = (
    "Install fonts (on Debian `apt install fonts-liberation fonts-noto-core fonts-noto-cjk fonts-noto-color-emoji`; "
    "without root, put files in ~/.fonts)."
)
NO_FONT = "no font here draws"
# Unicode's name for a letter starts with that of its script.
SCRIPT = re.compile(r"(.+?) (?:LETTER|CHARACTER|SYLLAB|UNIFIED|COMPATIBILITY|CONSONANT|VOWEL|SIGN|LIGATURE|HIEROGLYPH)")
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


def lacking_fonts(letters: str) -> str:
    """A page's detail, which names the scripts of the letters that came out as boxes."""
    scripts = sorted(set(map(_script, letters)))
    return f"{NO_FONT} {' or '.join(scripts)}, which shows as boxes" if scripts else ""


def _script(letter: str) -> str:
    if unicodedata.category(letter) == "So":
        return "emoji"
    found = SCRIPT.match(unicodedata.name(letter, ""))
    return found[1].title().replace("Cjk", "Chinese characters") if found else "some rare letters"
