# A narrow twin of pmam23: the same layers and kinds of kernel, small enough for a simulator.
version: 1
name: twin
input: {channels: 1, height: 12, width: 10, mean: 0.1307, deviation: 0.3081}
classes: 10
layers:
  - {name: conv1, type: conv, filters: 8, size: 3, padding: 1, activation: relu}
  - {name: pool1, type: maxpool, size: 2, stride: 2, padding: 1}
  - {name: conv2, type: conv, filters: 12, size: 3, padding: 1, activation: relu}
  - {name: pool2, type: maxpool, size: 2, stride: 2, padding: 1}
  - {name: connect1, type: dense, outputs: 20, activation: relu}
  - {name: connect2, type: dense, outputs: 13, activation: relu}
  - {name: connect3, type: dense, outputs: classes}
  - {name: softmax, type: softmax}
train: {epochs: 1, batch: 10, lr: 0.01}
