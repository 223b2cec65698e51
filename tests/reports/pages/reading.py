"""Reading a page back."""

import base64
import json
import re
from html import unescape

import numpy as np


def charts(html):
    """By title: each trace's values along its value axis, by its name."""
    found = re.findall(r'aria-label="([^"]*)".*?<script type="application/json">(.*?)</script>', html, re.S)
    return {
        unescape(title): {trace.get("name"): _values(trace) for trace in json.loads(chart)["data"]}
        for title, chart in found
    }


def _values(trace):
    packed = trace.get("z") or trace["x" if trace.get("orientation") == "h" else "y"]
    return np.frombuffer(base64.b64decode(packed["bdata"]), packed["dtype"])


def table(html, name):
    body = re.search(rf'<table id="{name}">(.*?)</table>', html, re.S)[1]
    header, *rows = (
        [
            unescape(re.sub("<.*?>", "", cell)).strip()
            for cell in re.findall("<t[hd](?: .*?)?>(.*?)</t[hd]>", row, re.S)
        ]
        for row in re.findall("<tr.*?>(.*?)</tr>", body, re.S)
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def links(html):
    return [unescape(address) for address in re.findall('<a [^>]*?href="(/.*?)"', html)]
