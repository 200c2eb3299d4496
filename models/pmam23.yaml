# The network of Yan, Shi and Yan, PMAM'23, with a true ReLU: 4,301,094 parameters.
version: 1
name: pmam23
input: {channels: 1, height: 28, width: 28, mean: 0.1307, deviation: 0.3081}
classes: 10  # until a data set says otherwise
layers:
  - {name: conv1, type: conv, filters: 32, size: 3, padding: 1, activation: relu}
  - {name: pool1, type: maxpool, size: 2, stride: 2, padding: 1}
  - {name: conv2, type: conv, filters: 64, size: 3, padding: 1, activation: relu}
  - {name: pool2, type: maxpool, size: 2, stride: 2, padding: 1}
  - {name: connect1, type: dense, outputs: 1024, activation: relu}
  - {name: connect2, type: dense, outputs: 84, activation: relu}
  - {name: connect3, type: dense, outputs: classes}
  - {name: softmax, type: softmax}
# For `train`. The five-number experiment keeps the paper's own, slower recipe.
train: {epochs: 2, batch: 100, lr: 0.05, schedule: one-cycle, momentum: 0.9, decay: 0.0001}
