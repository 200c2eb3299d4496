# In the manner of Keller Jordan's CIFAR-10 speed run (arXiv:2404.00498), with Muon: 1,972,768 parameters.
# We have not run it on CIFAR-10. For Fashion-MNIST: --set channels=1 --set size=28 --mean 0.286 --deviation 0.353
# Our choices: crops are padded with black, the whitening layer has no bias, and a test takes two views, not six.
# The batch norms' scales stay at 1. The last rescale lets one rate serve their biases and the head.
version: 1
name: cifar10-fast
parameters: {channels: 3, size: 32, width: 64}
input: {channels: $channels, height: $size, width: $size, mean: 0.473, deviation: 0.252}
classes: 10
blocks:
  group:
    arguments: [filters]
    layers:
      - {name: conv1, type: conv, filters: $filters, size: 3, padding: 1, bias: false}
      - {name: pool, type: maxpool, size: 2}
      - {name: norm1, type: batchnorm, epsilon: 1e-12, momentum: 0.4}
      - {name: gelu1, type: gelu}
      - {name: conv2, type: conv, filters: $filters, size: 3, padding: 1, bias: false}
      - {name: norm2, type: batchnorm, epsilon: 1e-12, momentum: 0.4}
      - {name: gelu2, type: gelu}
layers:
  - {name: whiten, type: conv, filters: 8*$channels, size: 2, bias: false}
  - {name: gelu, type: gelu}
  - {name: group1, type: group, filters: $width}
  - {name: group2, type: group, filters: 4*$width}
  - {name: group3, type: group, filters: 4*$width}
  - {name: pool, type: maxpool, size: all}
  - {name: head, type: dense, outputs: classes, bias: false}
  - {name: scale, type: rescale, scale: 0.014}
  - {name: loss, type: softmax, smoothing: 0.2}
train:
  epochs: 8
  batch: 2000
  optimizer: nesterov
  lr: 106
  momentum: 0.85
  decay: 0.000038
  schedule: linear
  muon: {layers: ["group*"], lr: 0.24, momentum: 0.6, steps: 3, normalise: true}
  lr_factors: {"*.norm?.weight": 0}
  freeze: [whiten]
  init: {conv: identity, dense: 0.28, layers: {whiten: whitening}}
  augment: {pad: 2, flip: alternate}
  test_flip: true
