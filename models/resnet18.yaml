# ResNet-18 for ImageNet, with torchvision's names for its weights: 11,689,512 parameters. The recipe is He et al.'s.
version: 1
name: resnet18
parameters: {width: 64, size: 224, channels: 3, smoothing: 0}
input: {channels: $channels, height: $size, width: $size, resize: 8*$size/7, mean: 0.449, deviation: 0.226}
classes: 1000
blocks:
  plain:
    arguments: [filters]
    layers:
      - {name: conv1, type: conv, filters: $filters, size: 3, padding: 1, bias: false}
      - {name: bn1, type: batchnorm, activation: relu}
      - {name: conv2, type: conv, filters: $filters, size: 3, padding: 1, bias: false}
      - {name: bn2, type: batchnorm}
      - {name: sum, type: add, from: [bn2, input], activation: relu}
  halving:
    arguments: [filters]
    layers:
      - {name: downsample.0, type: conv, filters: $filters, size: 1, stride: 2, bias: false}
      - {name: downsample.1, type: batchnorm}
      - {name: conv1, type: conv, from: input, filters: $filters, size: 3, stride: 2, padding: 1, bias: false}
      - {name: bn1, type: batchnorm, activation: relu}
      - {name: conv2, type: conv, filters: $filters, size: 3, padding: 1, bias: false}
      - {name: bn2, type: batchnorm}
      - {name: sum, type: add, from: [bn2, downsample.1], activation: relu}
layers:
  - {name: conv1, type: conv, filters: $width, size: 7, stride: 2, padding: 3, bias: false}
  - {name: bn1, type: batchnorm, activation: relu}
  - {name: maxpool, type: maxpool, size: 3, stride: 2, padding: 1}
  - {name: layer1, type: plain, repeat: 2, filters: $width}
  - {name: layer2.0, type: halving, filters: 2*$width}
  - {name: layer2.1, type: plain, filters: 2*$width}
  - {name: layer3.0, type: halving, filters: 4*$width}
  - {name: layer3.1, type: plain, filters: 4*$width}
  - {name: layer4.0, type: halving, filters: 8*$width}
  - {name: layer4.1, type: plain, filters: 8*$width}
  - {name: avgpool, type: avgpool, size: all}
  - {name: fc, type: dense, outputs: classes}
  - {name: loss, type: softmax, smoothing: $smoothing}
train:
  {epochs: 90, batch: 256, lr: 0.1, momentum: 0.9, decay: 0.0001, schedule: step, milestones: {30: 0.1, 60: 0.01},
   augment: {zoom: 0.3, flip: true}}
