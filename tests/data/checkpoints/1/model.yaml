input: {channels: 2}
layers:
  - {name: norm, type: batchnorm}
  - {name: fc, type: dense, outputs: 2}
  - {name: loss, type: softmax}
train: {epochs: 2, batch: 3, optimizer: adam, lr: 0.1}
