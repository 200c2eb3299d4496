# CrescendoNet (arXiv:1710.11176), for CIFAR-10: 27,740,362 parameters.
# We had only the paper's abstract, so all but the idea of averaged paths is our choice: a unit is convolution, ReLU and
# batch norm; a step drops a path for its whole batch, and keeps at least one; weights are normal, not truncated; and the
# input has fixed statistics. --path-wise trains one path an epoch.
version: 1
name: crescendonet
parameters: {width: 128, head: 384, size: 32, channels: 3, drop_path: 0.3, dropout: 0.5}
input: {channels: $channels, height: $size, width: $size, mean: 0.47, deviation: 0.25}
classes: 10
blocks:
  unit:
    arguments: [filters]
    layers:
      - {name: conv, type: conv, filters: $filters, size: 3, padding: 1, activation: relu}
      - {name: norm, type: batchnorm}
  crescendo:
    arguments: [filters]
    layers:
      - {name: path1, type: unit, from: input, repeat: 1, filters: $filters}
      - {name: path2, type: unit, from: input, repeat: 2, filters: $filters}
      - {name: path3, type: unit, from: input, repeat: 3, filters: $filters}
      - {name: path4, type: unit, from: input, repeat: 4, filters: $filters}
      - {name: mean, type: mean, from: [path1, path2, path3, path4], drop: $drop_path}
      - {name: pool, type: maxpool, size: 2}
layers:
  - {name: block1, type: crescendo, filters: $width}
  - {name: block2, type: crescendo, filters: 2*$width}
  - {name: block3, type: crescendo, filters: 4*$width}
  - {name: fc1, type: dense, outputs: $head, activation: relu}
  - {name: drop1, type: dropout, rate: $dropout}
  - {name: fc2, type: dense, outputs: $head/2, activation: relu}
  - {name: drop2, type: dropout, rate: $dropout}
  - {name: fc3, type: dense, outputs: classes}
  - {name: loss, type: softmax}
train:
  {epochs: 700, batch: 128, optimizer: nesterov, lr: 0.1, momentum: 0.9, decay: 0.0001, decayed: ["fc*.weight"],
   schedule: step, milestones: {512: 0.1}, init: {conv: 0.05, dense: 0.04}, augment: {pad: 4, flip: true},
   paths: ["*.path1", "*.path2", "*.path3", "*.path4"]}
