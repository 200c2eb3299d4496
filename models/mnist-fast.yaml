# MNIST to 99% in one epoch: a narrower relative of the paper's network, with 108,874 parameters.
version: 1
name: mnist-fast
input: {channels: 1, height: 28, width: 28, mean: 0.1307, deviation: 0.3081}
classes: 10
layers:
  - {name: conv1, type: conv, filters: 16, size: 5, activation: relu}
  - {name: pool1, type: maxpool, size: 2}
  - {name: conv2, type: conv, filters: 32, size: 3, activation: relu}
  - {name: pool2, type: maxpool, size: 2}
  - {name: connect1, type: dense, outputs: 128, activation: relu}
  - {name: connect2, type: dense, outputs: classes}
  - {name: softmax, type: softmax, smoothing: 0.1}
train: {epochs: 1, batch: 32, optimizer: nesterov, lr: 0.06, schedule: one-cycle, momentum: 0.9, decay: 0.0001}
