"""The device and precision, and the settings that make each fast."""

from typing import TypeVar

import torch
from torch import Tensor, nn

from ststorm.errors import InputError
from ststorm.networks.small_maps import SmallMapConv

Net = TypeVar("Net", bound=nn.Module)
Value = TypeVar("Value")


class Hardware:
    """One process on one device. `Cluster` is several."""

    rank, ranks = 0, 1

    def __init__(self, device: str = "auto", precision: str = "auto") -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"the device is {device!r}; allowed: auto, cpu, cuda")
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("the device is cuda, but PyTorch sees no GPU; allowed here: auto, cpu")
        self.is_gpu = device != "cpu" and torch.cuda.is_available()
        if precision == "auto":  # emulated bf16 is slower than fp32
            native = torch.cuda.is_bf16_supported(False) if self.is_gpu else torch.cpu._is_avx512_bf16_supported()
            precision = "bf16" if native else "fp32"
        self.precision = precision
        self.device = torch.device("cuda" if self.is_gpu else "cpu")

    @property
    def name(self) -> str:
        each = torch.cuda.get_device_name(self.device) if self.is_gpu else f"a {torch.get_num_threads()}-thread CPU"
        return each if self.ranks == 1 else f"{self.ranks} ranks of {each}"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def seed(self, seed: int) -> None:
        """As `torch.manual_seed`, but cheap enough for every step."""
        torch.default_generator.manual_seed(seed)
        if self.is_gpu:
            torch.cuda.manual_seed(seed)

    def place(self, net: Net) -> Net:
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
        return tensor

    def share(self, value: Value) -> Value:
        """The first rank's value."""
        return value

    def any(self, flag: bool) -> bool:
        """Whether any rank's flag is set."""
        return flag

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each with its mean over the ranks."""
