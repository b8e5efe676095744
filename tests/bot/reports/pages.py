"""Reads a written page without a browser."""

import json
import re
from html import unescape

SPEC = re.compile(r'<script type="application/json">(.*?)</script>')


def _main(path):
    return path.read_text(encoding="utf-8").partition("<main>")[2].partition("</main>")[0]


def text_of(path):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", SPEC.sub("", _main(path)))).split())


def charts_of(path):
    return [json.loads(spec) for spec in SPEC.findall(_main(path))]
