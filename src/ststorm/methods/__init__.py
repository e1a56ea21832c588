"""Pretraining methods. Each is a module that turns a batch into named losses."""

from ststorm.methods.base import Method
from ststorm.methods.hygdl import Hygdl
from ststorm.methods.ijepa import Ijepa
from ststorm.methods.mae import Mae
from ststorm.methods.moco import MocoV3
from ststorm.methods.ststorm.method import StStorm

METHODS: dict[str, type[Method]] = {"ststorm": StStorm, "hygdl": Hygdl, "moco": MocoV3, "ijepa": Ijepa, "mae": Mae}
