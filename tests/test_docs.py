"""The docs say what the code does."""

import re

import pytest
from nets import ROOT

from ortops.converter import caffe_layer, darknet_layer
from ortops.converter.frontends.darknet.layers.activations import ACTIVATIONS
from ortops.verification.differences import KNOWN_DIFFERENCES

LAYERS = (ROOT / "docs/layers.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("title", "names"),
    [("Caffe", caffe_layer), ("Darknet", darknet_layer), ("Darknet activation", ACTIVATIONS)],
)
def test_the_table_of_supported_layers(title, names):
    rows = re.findall(rf"^\| {title} \|.*", LAYERS, re.MULTILINE)
    assert sorted(re.findall("`(.+?)`", " ".join(rows))) == sorted(names)


def test_the_tables_of_forks():
    caffe, darknet = (ROOT / "docs/forks.md").read_text().split("## Darknet")
    for text, registry in ((caffe, caffe_layer), (darknet, darknet_layer)):
        rows = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|.+\|$", text, re.MULTILINE)
        listed = {name: sorted(re.findall("`(.+?)`", layers)) for name, layers in rows}
        assert listed == {name: sorted(fork) for name, fork in registry.forks.items()}


def test_the_table_of_opencvs_differences():
    rows = re.findall(
        r"^\|.* \| (Its? .*) \|$", LAYERS.partition("OpenCV 4 differs")[2], re.MULTILINE
    )
    assert rows == [text for _, _, text in KNOWN_DIFFERENCES]


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
                ]
