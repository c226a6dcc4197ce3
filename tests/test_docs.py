import re
from functools import reduce
from pathlib import Path

import yaml

from pixelrag.cli.config import load_config
from pixelrag.pipeline.settings import known_keys

ROOT = Path(__file__).parent.parent


def twin(key):
    """The key under which a section that repeats another's is documented."""
    key = re.sub(r"^(judge|helper|causes.verifier|pairs.writer|pairs.checker)\.", "reader.", key)
    return key.replace("models.text_", "models.").replace("train_reader.", "train.")


def test_the_reference_has_every_config_key_with_its_true_default():
    config, documented = load_config([]).model_dump(mode="json"), set()
    keys = (ROOT / "docs/configuration.md").read_text().partition("\n## Keys")[2]
    for names, default in re.findall(r"^\| (`.*?) \|(.*?)\|", keys, re.MULTILINE):
        for key in re.findall(r"`(.*?)`", names):
            documented.add(key)
            actual, stated = reduce(dict.get, key.split("."), config), default.strip(" `")
            if stated and key not in ("store", "crawl.path"):
                assert stated == str(actual) or yaml.safe_load(stated) == actual, key
    assert documented == {key if key in documented else twin(key) for key in known_keys()}


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
