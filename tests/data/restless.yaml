# Everything that a checkpoint could forget: dropout, batch norm, crops, Adam's two moments and a schedule.
input: {channels: 1, height: 12, width: 10}
classes: 10
layers:
  - {name: conv, type: conv, filters: 5, size: 3}
  - {name: norm, type: batchnorm, activation: relu}
  - {name: drop, type: dropout, rate: 0.2}
  - {name: wide, type: dense, outputs: 30, activation: relu}
  - {name: scores, type: dense, outputs: classes}
  - {name: loss, type: softmax}
train: {epochs: 4, batch: 7, optimizer: adam, lr: 0.003, schedule: cosine, augment: {pad: 1, flip: true}, paths: [conv, wide]}
