"""What a user might write in her own package."""

import json

import numpy as np


class Shouting:
    def __init__(self, suffix=""):
        self.suffix = suffix

    def __call__(self, html):
        return html.partition("<p class=fact>")[2].partition("</p>")[0].upper() + self.suffix


class Letters:
    def __call__(self, items, role):
        return np.array(
            [[item.text.lower().count(letter) + 0.01 for letter in "abcdefghijklmnopqrstuvwxyz"] for item in items]
        )


class Longest:
    def build(self, documents, folder):
        (folder / "lengths.json").write_text(json.dumps([len(document.text) for document in documents]))

    def search(self, queries, folder, depth):
        lengths = json.loads((folder / "lengths.json").read_text())
        return [sorted(enumerate(lengths), key=lambda match: -match[1])[:depth] for _ in queries]
