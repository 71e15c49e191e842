"""Draws the README's picture from the demo's report: see `make screenshot`."""

import sys
from io import BytesIO

from PIL import Image

from browsing import chromium, visit

WIDTH, GAP = 1120, 10
VIEWS = [("#overview?run=draft", 548), ("#questions?run=draft&outcome=lost&question=q17", 900)]


def main(report, out):
    picture = Image.new("RGB", (WIDTH, sum(height for _, height in VIEWS) + GAP), "#8d9099")
    with chromium() as browser:
        top = 0
        for address, height in VIEWS:
            page = browser.new_page(viewport={"width": WIDTH, "height": height})
            picture.paste(Image.open(BytesIO(visit(page, report, address).screenshot())), (0, top))
            top += height + GAP
    picture.quantize(256, Image.Quantize.MEDIANCUT).save(out, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
