# The text classifier of the PaddlePaddle benchmark, for IMDB reviews (scripts/imdb_to_tokens.py): 4,761,602
# parameters. The benchmark also uses --set width=512 and 1280. Padding is computed like any token,
# unless --set padding=skip ends each review at its last word.
# Our choices: the peepholes are Gers and Schmidhuber's, with one bias for each gate, and clipping is per element.
version: 1
name: lstm
parameters: {width: 256, length: 100, vocabulary: 30000, embedding: 128, peepholes: true, padding: compute}
input: {channels: 1, width: $length}
classes: 2
layers:
  - {name: embedding, type: embedding, vocabulary: $vocabulary, width: $embedding}
  - {name: lstm1, type: lstm, width: $width, peepholes: $peepholes, padding: $padding}
  - {name: lstm2, type: lstm, width: $width, peepholes: $peepholes, padding: $padding, output: last}
  - {name: fc, type: dense, outputs: classes}
  - {name: loss, type: softmax}
train: {epochs: 10, batch: 128, optimizer: adam, lr: 0.002, decay: 0.0008, clip: 25, init: {dense: lecun-normal}}
