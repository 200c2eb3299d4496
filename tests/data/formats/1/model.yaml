version: 1
name: tiny
input: {channels: 1, height: 12, width: 10, mean: 0.25, deviation: 0.5}
classes: 10
layers:
  - {name: conv, type: conv, filters: 2, size: 3, stride: 2, padding: 1, activation: none}
  - {name: relu, type: relu}
  - {name: pool, type: maxpool, size: 3, stride: 3, padding: 1}
  - {name: dense, type: dense, outputs: classes}
  - {name: softmax, type: softmax}
train: {epochs: 1, batch: 60, lr: 0.5, schedule: constant, momentum: 0.9, decay: 0.0001}
