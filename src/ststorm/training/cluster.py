"""Several ranks, started by Fabric on this machine or by torchrun on several."""

import logging
import os

import torch

from ststorm.config import TrainParams
from ststorm.errors import InputError
from ststorm.hardware import Hardware

logging.getLogger("lightning_fabric.utilities.rank_zero").setLevel(logging.WARNING)


def training_hardware(train: TrainParams) -> Hardware:
    is_alone = train.devices == 1 and os.environ.get("WORLD_SIZE", "1") == "1"
    hardware = Hardware(train.device, train.precision) if is_alone else Cluster(train)
    hardware.records_graphs &= is_alone and train.cuda_graphs
    return hardware


class Cluster(Hardware):
    """Fabric starts the other ranks by running this process's command line again."""

    def __init__(self, train: TrainParams) -> None:
        from lightning_fabric import Fabric  # seconds to import, and one device has no need of it
        from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
        from lightning_fabric.strategies import DDPStrategy

        super().__init__(train.device, train.precision)
        devices = int(os.environ.get("LOCAL_WORLD_SIZE", train.devices))  # torchrun sets both
        self.ranks = int(os.environ.get("WORLD_SIZE", devices))
        if self.is_gpu and devices > torch.cuda.device_count():
            raise InputError(f"train.devices is {devices}; allowed here: at most {torch.cuda.device_count()}")
        self.fabric = Fabric(
            accelerator=self.device.type,
            # A step's parts each reach some of the weights, and the ranks' buffers never differ.
            strategy=DDPStrategy(find_unused_parameters=True, broadcast_buffers=False),
            # Left to choose, Fabric would see SLURM, and wait for it to start the other ranks.
            plugins=TorchElasticEnvironment() if TorchElasticEnvironment.detect() else LightningEnvironment(),
            devices=devices,
            num_nodes=self.ranks // devices,
        )
        self.fabric.launch()
        self.device, self.rank = self.fabric.device, self.fabric.global_rank

    def share[Value](self, value: Value) -> Value:
        return self.fabric.broadcast(value)

    def any(self, flag: bool) -> bool:
        return self.fabric.strategy.reduce_boolean_decision(flag, all=False)
