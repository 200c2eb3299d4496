# CosmoFlow, as in the MLPerf HPC benchmark: four parameters of a universe, from counts of its matter. 8,907,556 parameters.
# Our choices: Keras's defaults (a slope of 0.3, Glorot's weights); and PyTorch's SGD, which differs from Keras's only
# for a few steps after the rate changes.
version: 1
name: cosmoflow
parameters: {size: 128, width: 32, head: 128, dropout: 0.5, loss: squared_error}
input: {channels: 4, depth: $size, height: $size, width: $size, logarithm: true}
data: {input: x, label: y, raw: int16}
blocks:
  stage:
    arguments: [filters]
    layers:
      - {name: conv, type: conv, filters: $filters, size: 3, padding: 1, activation: leaky_relu, slope: 0.3}
      - {name: pool, type: maxpool, size: 2, round: up}
layers:
  - {name: stage1, type: stage, filters: $width}
  - {name: stage2, type: stage, filters: 2*$width}
  - {name: stage3, type: stage, filters: 4*$width}
  - {name: stage4, type: stage, filters: 8*$width}
  - {name: stage5, type: stage, filters: 16*$width}
  - {name: fc1, type: dense, outputs: $head, activation: leaky_relu, slope: 0.3}
  - {name: drop1, type: dropout, rate: $dropout}
  - {name: fc2, type: dense, outputs: $head/2, activation: leaky_relu, slope: 0.3}
  - {name: drop2, type: dropout, rate: $dropout}
  - {name: fc3, type: dense, outputs: 4, activation: tanh, scale: 1.2}
  - {name: loss, type: $loss}
train:
  {epochs: 128, batch_per_device: 4, lr: 0.001, lr_batch: 64, momentum: 0.9, decay: 0,
   schedule: step, warm_up: 4, milestones: {33: 0.25, 65: 0.125},
   init: {conv: glorot-uniform, dense: glorot-uniform}, target: {mae: 0.124}}
