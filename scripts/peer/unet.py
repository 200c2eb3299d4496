"""models/unet.yaml in PyTorch, with its names."""

import torch
from torch import nn

SIDE, WIDTH, CLASSES = 128, 32, 2


class Twice(nn.Module):
    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(channels, filters, 3, padding=1, bias=False), nn.BatchNorm2d(filters)
        self.conv2, self.bn2 = nn.Conv2d(filters, filters, 3, padding=1, bias=False), nn.BatchNorm2d(filters)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        for level in range(1, 5):
            width = WIDTH << (level - 1)
            self.add_module(f"down{level}", Twice(width // 2 if level > 1 else 3, width))
            self.add_module(f"rise{level}", nn.ConvTranspose2d(2 * width, width, 2, 2))
            self.add_module(f"up{level}", Twice(2 * width, width))
        self.bottom, self.scores = Twice(8 * WIDTH, 16 * WIDTH), nn.Conv2d(WIDTH, CLASSES, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for level in range(1, 5):
            skips.append(getattr(self, f"down{level}")(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for level in range(4, 0, -1):
            x = getattr(self, f"up{level}")(torch.cat([skips.pop(), getattr(self, f"rise{level}")(x)], 1))
        return self.scores(x)
