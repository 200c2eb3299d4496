# SmallNet of the PaddlePaddle benchmark, for CIFAR-10: 149,674 parameters.
# Our choices: convolutions have a ReLU, and average pooling leaves its padding out. The benchmark only times it, so
# the input's statistics, the schedule and the augmentation are ours too.
version: 1
name: smallnet
parameters: {size: 32, channels: 3, narrow: 1}
input: {channels: $channels, height: $size, width: $size, mean: 0.47, deviation: 0.25}
classes: 10
layers:
  - {name: conv1, type: conv, filters: 32/$narrow, size: 5, padding: 2, activation: relu}
  - {name: pool1, type: maxpool, size: 3, stride: 2, padding: 1, round: up}
  - {name: conv2, type: conv, filters: 32/$narrow, size: 5, padding: 2, activation: relu}
  - {name: pool2, type: avgpool, size: 3, stride: 2, padding: 1, round: up, count_padding: false}
  - {name: conv3, type: conv, filters: 64/$narrow, size: 3, padding: 1, activation: relu}
  - {name: pool3, type: avgpool, size: 3, stride: 2, padding: 1, round: up, count_padding: false}
  - {name: fc1, type: dense, outputs: 64/$narrow, activation: relu}
  - {name: fc2, type: dense, outputs: classes}
  - {name: loss, type: softmax}
train:
  {epochs: 30, batch: 128, lr: 0.01, momentum: 0.9, decay: 0.0005, schedule: cosine,
   init: {dense: lecun-normal}, augment: {pad: 4, flip: true}}
