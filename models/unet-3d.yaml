# `unet` for volumes.
# The size must be a multiple of 16.
version: 1
name: unet-3d
parameters: {size: 64, channels: 1, width: 16, dice: 1, ignore: 255}
input: {channels: $channels, depth: $size, height: $size, width: $size, mean: 0.5, deviation: 0.25}
classes: 2  # until a data set says otherwise
blocks:
  twice:
    arguments: [filters]
    layers:
      - {name: conv1, type: conv, filters: $filters, size: 3, padding: 1, bias: false}
      - {name: bn1, type: batchnorm, activation: relu}
      - {name: conv2, type: conv, filters: $filters, size: 3, padding: 1, bias: false}
      - {name: bn2, type: batchnorm, activation: relu}
layers:
  - {name: down1, type: twice, filters: $width}
  - {name: pool1, type: maxpool, size: 2}
  - {name: down2, type: twice, filters: 2*$width}
  - {name: pool2, type: maxpool, size: 2}
  - {name: down3, type: twice, filters: 4*$width}
  - {name: pool3, type: maxpool, size: 2}
  - {name: down4, type: twice, filters: 8*$width}
  - {name: pool4, type: maxpool, size: 2}
  - {name: bottom, type: twice, filters: 16*$width}
  - {name: rise4, type: conv_transpose, filters: 8*$width, size: 2, stride: 2}
  - {name: join4, type: concat, from: [down4, rise4]}
  - {name: up4, type: twice, filters: 8*$width}
  - {name: rise3, type: conv_transpose, filters: 4*$width, size: 2, stride: 2}
  - {name: join3, type: concat, from: [down3, rise3]}
  - {name: up3, type: twice, filters: 4*$width}
  - {name: rise2, type: conv_transpose, filters: 2*$width, size: 2, stride: 2}
  - {name: join2, type: concat, from: [down2, rise2]}
  - {name: up2, type: twice, filters: 2*$width}
  - {name: rise1, type: conv_transpose, filters: $width, size: 2, stride: 2}
  - {name: join1, type: concat, from: [down1, rise1]}
  - {name: up1, type: twice, filters: $width}
  - {name: scores, type: conv, filters: classes, size: 1}
  - {name: loss, type: segmentation, dice: $dice, ignore: $ignore}
train: {epochs: 20, batch: 2, optimizer: adamw, lr: 0.001, schedule: one-cycle, decay: 0.01}
