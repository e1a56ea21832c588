"""The device and precision, and the settings that make each fast."""

import re
from collections.abc import Collection
from typing import Any, Self

import torch
from torch import Tensor, nn

from ststorm.config import TrainParams
from ststorm.errors import InputError
from ststorm.networks.small_maps import SmallMapConv
from ststorm.progress import say

DEVICES = ("auto", "cpu", "cuda", "mps")


class Hardware:
    """One process. It trains on one device, and may run a frozen network on several `gpus`. `Cluster` is several."""

    rank, ranks = 0, 1

    def __init__(self, device: str = "auto", precision: str = "auto", gpus: int = 1) -> None:
        self.device = torch.device(_usable(device))
        self.is_gpu = self.device.type == "cuda"
        self.gpus = min(gpus, torch.cuda.device_count()) if self.is_gpu else 1
        self.precision = _native_precision(self.device.type) if precision == "auto" else precision
        self.records_graphs = self.is_gpu

    @classmethod
    def at_hand(cls, train: TrainParams) -> Self:
        """For work that flows may leave on a worker with no GPU."""
        return cls("cpu" if train.device == "cpu" else "auto", train.precision)

    @classmethod
    def for_embedding(cls, train: TrainParams) -> Self:
        return cls(train.device, train.precision, train.devices)

    @property
    def name(self) -> str:
        each = torch.cuda.get_device_name(self.device) if self.is_gpu else f"a {torch.get_num_threads()}-thread CPU"
        return each if self.ranks == 1 else f"{self.ranks} ranks of {each}"

    def autocast(self) -> torch.autocast:
        dtype = torch.float16 if self.precision == "fp16" else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled=self.precision != "fp32")

    def seed(self, seed: int) -> None:
        """As `torch.manual_seed`, but cheap enough for every step."""
        torch.default_generator.manual_seed(seed)
        if self.is_gpu:
            torch.cuda.manual_seed(seed)

    def place[Net: nn.Module](self, net: Net) -> Net:
        for module in net.to(self.device).modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
                SmallMapConv.adopt(module)
            elif hasattr(module, "fused_attn"):
                # The CPU's fused attention has a very slow backward pass, and in bf16 a slow forward one.
                pays = self.is_gpu or (self.precision == "fp32" and not torch.is_grad_enabled())
                module.fused_attn = pays  # type: ignore[assignment]
        return net

    def upload(self, tensor: Tensor) -> Tensor:
        if self.is_gpu and not tensor.is_cuda:
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def encode(self, encoder: nn.Module, images: Tensor, branches: Collection[str]) -> Any:
        """A frozen encoder's features, with the batch shared out among the GPUs."""
        with self.autocast():
            if self.gpus > 1:
                return nn.parallel.data_parallel(encoder, (images, list(branches)), range(self.gpus))
            return encoder(images, branches)

    def share[Value](self, value: Value) -> Value:
        """The first rank's value."""
        return value

    def any(self, flag: bool) -> bool:
        """Whether any rank's flag is set."""
        return flag


def _usable(device: str) -> str:
    if device not in DEVICES:
        raise InputError(f"the device is {device!r}; allowed: {', '.join(DEVICES)}")
    if device == "mps" and not torch.backends.mps.is_available():
        raise InputError("the device is mps, but PyTorch sees no Apple GPU; allowed here: auto, cpu")
    if device in ("cpu", "mps"):
        return device
    fault = gpu_fault()
    if torch.cuda.is_available() and not fault:
        return "cuda"
    if device == "cuda":
        raise InputError(f"the device is cuda, but {fault or 'PyTorch sees no GPU'}; allowed here: auto, cpu")
    if fault:
        say(f"Using the CPU, because {fault}.")
    return "cpu"


def gpu_fault() -> str:
    """Why this PyTorch cannot use the card that is there, or ""."""
    build = f"PyTorch {torch.__version__}"
    if not torch.cuda.is_available():
        # Cards are counted through the driver's own library, which answers even if CUDA cannot start.
        is_there = torch.version.cuda and torch.cuda.device_count()
        return f"the NVIDIA driver is too old for CUDA {torch.version.cuda}, which {build} needs" if is_there else ""
    major, minor = torch.cuda.get_device_capability()
    oldest = min(map(int, re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))), default=0)
    if 10 * major + minor < oldest:
        return (
            f"the {torch.cuda.get_device_name()} is sm_{major}{minor}, and {build} was built for sm_{oldest} and later"
        )
    return ""


def _native_precision(device: str) -> str:
    """Emulated bf16 is slower than fp32."""
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(False) else "fp16"
    return "bf16" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"
