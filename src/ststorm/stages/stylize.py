"""Cache the style bank, stylized views of the training images, and a stylized test set.

Every choice follows from the images' own hashes, so adding a few leaves nearly every cached view as it is.
"""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

from ststorm.config import Params
from ststorm.config.data import STYLES
from ststorm.data.batches import ImageSet
from ststorm.data.outside import read_styles
from ststorm.data.splits import uniform
from ststorm.data.store import Shards, Store, derive_keys, open_store
from ststorm.hardware import Hardware
from ststorm.stages import files
from ststorm.stylizers.bank import choose_references, foreign_references
from ststorm.training.stylization import describe_stylizer, make_bank, restyle


def run(params: Params) -> None:
    stylize, seed = params.stylize, params.partition.seed  # every `seed` gets the same test set
    store, pretraining = open_store(files.IMAGES), pd.read_parquet(files.PRETRAINING)
    train, test = store.take(pretraining.row.to_numpy()), store.take(np.load(files.RESTYLED))
    domains = pretraining.pseudo_domain.to_numpy()
    if stylize.styles == STYLES and all(path.name == "README.md" for path in Path(STYLES).glob("[!.]*")):
        chosen = choose_references(domains, stylize.bank_size, uniform(train.keys, f"{seed}/bank"))
        references, bank_domains = train[chosen], domains[chosen]
    else:
        held_out = store.take(np.setdiff1d(np.arange(len(store)), pretraining.row))
        references = read_styles(Path(stylize.styles), stylize.bank_size, held_out, store.shape[1])
        bank_domains = np.full(len(references), -1)

    hardware = Hardware.at_hand(params.train)
    bank = make_bank(stylize, ImageSet(train), ImageSet(references), seed, hardware)
    bank.save(files.fresh(files.STYLIZE / "bank.safetensors"))
    np.save(files.STYLIZE / "bank.npy", references)
    np.save(files.STYLIZE / "bank_domains.npy", bank_domains)
    names = np.array([hashlib.sha256(reference).hexdigest() for reference in references], object)

    def pick(images: Store, own_domains: np.ndarray, purpose: object) -> np.ndarray:
        luck, bank_luck = (uniform(keys, f"{seed}/style/{purpose}") for keys in (images.keys, names))
        return foreign_references(own_domains, bank_domains, luck, bank_luck)

    def cache(folder: Path, images: Store, styles: np.ndarray, strength: float) -> None:
        recipe = f"{describe_stylizer(bank)} {strength} {hardware.precision}"
        keys, shards = derive_keys(recipe, images.keys, names[styles]), Shards(folder)
        lacking = shards.lacking(keys)
        made = restyle(bank, ImageSet(images, lacking), styles[lacking], strength, hardware)
        shards.append((keys[lacking[part]], pixels) for part, pixels in made)
        shards.keep(keys)

    styles = np.concatenate([pick(train, domains, view) for view in range(stylize.views)])
    cache(files.VIEWS, train.take(np.tile(np.arange(len(train)), stylize.views)), styles, stylize.strength)
    np.save(files.STYLIZE / "view_references.npy", styles)
    cache(files.STYLIZED_TEST, test, pick(test, np.full(len(test), -2), "test"), 1.0)  # of no pseudo-domain
