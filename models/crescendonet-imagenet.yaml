# CrescendoNet for 224 x 224 pictures. We found no published layout, so this one is ours: ResNet's stem in front of
# the blocks of crescendonet.yaml, and an average over the image before its head.
version: 1
name: crescendonet-imagenet
parameters: {width: 128, head: 2048, size: 224, drop_path: 0.3, dropout: 0.5}
input:
  {channels: 3, height: $size, width: $size, resize: 8*$size/7,
   mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225]}
classes: 1000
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
  - {name: stem, type: conv, filters: $width/2, size: 7, stride: 2, padding: 3, activation: relu}
  - {name: stem_norm, type: batchnorm}
  - {name: stem_pool, type: maxpool, size: 3, stride: 2, padding: 1}
  - {name: block1, type: crescendo, filters: $width}
  - {name: block2, type: crescendo, filters: 2*$width}
  - {name: block3, type: crescendo, filters: 4*$width}
  - {name: average, type: avgpool, size: all}
  - {name: fc1, type: dense, outputs: $head, activation: relu}
  - {name: drop1, type: dropout, rate: $dropout}
  - {name: fc2, type: dense, outputs: $head/2, activation: relu}
  - {name: drop2, type: dropout, rate: $dropout}
  - {name: fc3, type: dense, outputs: classes}
  - {name: loss, type: softmax}
train:
  {epochs: 90, batch: 128, optimizer: nesterov, lr: 0.05, momentum: 0.9, decay: 0.0001, schedule: cosine, warm_up: 2,
   augment: {zoom: 0.3, flip: true}, paths: ["*.path1", "*.path2", "*.path3", "*.path4"]}
