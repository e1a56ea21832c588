"""What a user would do instead: frozen DINOv2-S at 224 px, its class token, and scikit-learn's logistic regression."""

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression

from ststorm.hardware import Hardware

MODEL, SIZE, BATCH = "vit_small_patch14_dinov2.lvd142m", 224, 8


@torch.no_grad()
def class_tokens(suite):
    """[image, 384] for all of a set's images, from their files. Kept between runs."""
    kept = suite.work / f"{suite.name}-plain.npy"
    if not kept.exists():
        net = Hardware("cpu").place(timm.create_model(MODEL, pretrained=True, img_size=SIZE).eval())
        config = timm.data.resolve_data_config({"input_size": (3, SIZE, SIZE)}, model=net)
        transform, tokens = timm.data.create_transform(**config), []
        for start in range(0, len(suite.images), BATCH):
            paths = suite.images.path[start : start + BATCH]
            tokens.append(net(torch.stack([transform(Image.open(suite.root / path).convert("RGB")) for path in paths])))
        np.save(kept, torch.cat(tokens).numpy())
    return np.load(kept)


def fit(tokens, names):
    return LogisticRegression(class_weight="balanced", max_iter=1000).fit(tokens, names)
