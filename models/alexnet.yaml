# AlexNet as the PaddlePaddle benchmark has it, without groups: 62,378,344 parameters.
# Our choices: LRN's constant is 1. The benchmark only times it, so the input's statistics, the schedule and the
# augmentation are the usual ones for ImageNet.
version: 1
name: alexnet
parameters: {size: 227, narrow: 1, dropout: 0.5}
input:
  {channels: 3, height: $size, width: $size, resize: 256*$size/227,
   mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225]}
classes: 1000
layers:
  - {name: conv1, type: conv, filters: 96/$narrow, size: 11, stride: 4, padding: 1, activation: relu}
  - {name: norm1, type: lrn, size: 5, alpha: 0.0001, beta: 0.75, k: 1}
  - {name: pool1, type: maxpool, size: 3, stride: 2, round: up}
  - {name: conv2, type: conv, filters: 256/$narrow, size: 5, padding: 2, activation: relu}
  - {name: norm2, type: lrn, size: 5, alpha: 0.0001, beta: 0.75, k: 1}
  - {name: pool2, type: maxpool, size: 3, stride: 2, round: up}
  - {name: conv3, type: conv, filters: 384/$narrow, size: 3, padding: 1, activation: relu}
  - {name: conv4, type: conv, filters: 384/$narrow, size: 3, padding: 1, activation: relu}
  - {name: conv5, type: conv, filters: 256/$narrow, size: 3, padding: 1, activation: relu}
  - {name: pool5, type: maxpool, size: 3, stride: 2, round: up}
  - {name: fc6, type: dense, outputs: 4096/$narrow, activation: relu}
  - {name: drop6, type: dropout, rate: $dropout}
  - {name: fc7, type: dense, outputs: 4096/$narrow, activation: relu}
  - {name: drop7, type: dropout, rate: $dropout}
  - {name: fc8, type: dense, outputs: classes}
  - {name: loss, type: softmax}
train:
  {epochs: 90, batch: 128, lr: 0.01, momentum: 0.9, decay: 0.0005, schedule: step, milestones: {30: 0.1, 60: 0.01},
   init: {dense: lecun-normal}, augment: {flip: true}}
