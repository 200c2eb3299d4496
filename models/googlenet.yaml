# GoogLeNet as the PaddlePaddle benchmark has it, with no LRN and no auxiliary losses: 6,998,552 parameters.
# The benchmark only times it, so the input's statistics, the schedule and the augmentation are our choices.
version: 1
name: googlenet
parameters: {size: 224, narrow: 1, dropout: 0.4}
input:
  {channels: 3, height: $size, width: $size, resize: 8*$size/7,
   mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225]}
classes: 1000
blocks:
  inception:
    arguments: [a, b, c, d, e, f]
    layers:
      - {name: one, type: conv, filters: $a/$narrow, size: 1, activation: relu}
      - {name: before_three, type: conv, from: input, filters: $b/$narrow, size: 1, activation: relu}
      - {name: three, type: conv, filters: $c/$narrow, size: 3, padding: 1, activation: relu}
      - {name: before_five, type: conv, from: input, filters: $d/$narrow, size: 1, activation: relu}
      - {name: five, type: conv, filters: $e/$narrow, size: 5, padding: 2, activation: relu}
      - {name: pool, type: maxpool, from: input, size: 3, stride: 1, padding: 1}
      - {name: pooled, type: conv, filters: $f/$narrow, size: 1, activation: relu}
      - {name: join, type: concat, from: [one, three, five, pooled]}
layers:
  - {name: conv1, type: conv, filters: 64/$narrow, size: 7, stride: 2, padding: 3, activation: relu}
  - {name: pool1, type: maxpool, size: 3, stride: 2, round: up}
  - {name: conv2, type: conv, filters: 64/$narrow, size: 1, activation: relu}
  - {name: conv3, type: conv, filters: 192/$narrow, size: 3, padding: 1, activation: relu}
  - {name: pool2, type: maxpool, size: 3, stride: 2, round: up}
  - {name: inception3a, type: inception, a: 64, b: 96, c: 128, d: 16, e: 32, f: 32}
  - {name: inception3b, type: inception, a: 128, b: 128, c: 192, d: 32, e: 96, f: 64}
  - {name: pool3, type: maxpool, size: 3, stride: 2, round: up}
  - {name: inception4a, type: inception, a: 192, b: 96, c: 208, d: 16, e: 48, f: 64}
  - {name: inception4b, type: inception, a: 160, b: 112, c: 224, d: 24, e: 64, f: 64}
  - {name: inception4c, type: inception, a: 128, b: 128, c: 256, d: 24, e: 64, f: 64}
  - {name: inception4d, type: inception, a: 112, b: 144, c: 288, d: 32, e: 64, f: 64}
  - {name: inception4e, type: inception, a: 256, b: 160, c: 320, d: 32, e: 128, f: 128}
  - {name: pool4, type: maxpool, size: 3, stride: 2, round: up}
  - {name: inception5a, type: inception, a: 256, b: 160, c: 320, d: 32, e: 128, f: 128}
  - {name: inception5b, type: inception, a: 384, b: 192, c: 384, d: 48, e: 128, f: 128}
  - {name: pool5, type: avgpool, size: all}
  - {name: drop, type: dropout, rate: $dropout}
  - {name: fc, type: dense, outputs: classes}
  - {name: loss, type: softmax}
train:
  {epochs: 90, batch: 128, lr: 0.01, momentum: 0.9, decay: 0.0005, schedule: cosine, warm_up: 1,
   init: {dense: lecun-normal}, augment: {zoom: 0.3, flip: true}}
