"""Embedded classes as fixed prototypes, beside an ordinary head: `prototypes.py DATA`.

DATA is ICD-10 as nested <item> elements. The task is to find a code's category from its wording.
"""

import sys
from xml.etree import ElementTree

import numpy as np
import torch
from sklearn.feature_extraction.text import CountVectorizer

import rietrans
from rietrans_hierarchy import embed_hierarchy

chapters, edges, codes = {}, [], []
for number, top in enumerate(ElementTree.parse(sys.argv[1]).getroot()):
    for item in top.iter("item"):
        chapters[name := item.findtext("name")] = number
        for child in item.findall("item"):
            if item.get("type") == "category":
                codes.append((child.findtext("description"), name))
            elif child.get("type") != "subcategory":
                edges.append((child.findtext("name"), name))
texts, labels = zip(*codes, strict=True)
classes, y = np.unique(labels, return_inverse=True)
x = torch.tensor(CountVectorizer(binary=True).fit_transform(texts).toarray(), dtype=torch.float32)
y, chapter = torch.from_numpy(y), torch.tensor([chapters[name] for name in classes])
test, train = torch.randperm(len(y), generator=torch.manual_seed(0)).tensor_split([len(y) // 5])


def fit(name, model, logits, rate, epochs=15):
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, epochs * len(train.split(128)))
    for _ in range(epochs):
        for batch in train[torch.randperm(len(train))].split(128):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits(x[batch]), y[batch]).backward()
            optimiser.step()
            schedule.step()
    said, true = logits(x[test]).argmax(1), y[test]
    right, near = (said == true).float().mean(), (chapter[said] == chapter[true]).float().mean()
    print(f"{name}: the right category {right:.1%}, the right chapter {near:.1%}")
    return right


found = embed_hierarchy(edges, dim=32)
m, prototypes = found.manifold, found.points[[found.names.index(name) for name in classes]].float()
layer = rietrans.nn.Linear(rietrans.manifold("euclidean", x.shape[1]), m)
accuracy = fit("prototypes", layer, lambda words: -10 * m.cdist(layer(words), prototypes), 0.1)

head = torch.nn.Sequential(torch.nn.Linear(x.shape[1], 32), torch.nn.Linear(32, len(classes)))
fit("ordinary head", head, head, 0.03)
