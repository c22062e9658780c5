"""The public hierarchies, as pairs (child, parent)."""

from xml.etree import ElementTree

import pandas as pd

from benchmarks.subjects.public_sets import folder


def wordnet_nouns():
    return pd.read_csv(folder("wordnet_nouns") / "edges.tsv.gz", sep="\t").to_numpy().tolist()


def wordnet_mammals():
    return pd.read_csv(folder("wordnet_mammals") / "mammal_closure.csv").to_numpy()[:, :2].tolist()


def google_products():
    text = (folder("google_products") / "taxonomy-with-ids.en-US.txt").read_text("utf-8")
    paths = [line.partition(" - ")[2] for line in text.splitlines()[1:]]
    return [(path, path.rpartition(" > ")[0]) for path in paths if " > " in path]


def icd10():
    items = ElementTree.parse(folder("icd10") / "icd_10_v2019.xml").iter("item")
    return [(a.findtext("name"), b.findtext("name")) for b in items for a in b.findall("item")]


SETS = {read.__name__: read for read in (wordnet_nouns, wordnet_mammals, google_products, icd10)}
