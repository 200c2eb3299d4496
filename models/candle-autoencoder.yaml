# LBANN's autoencoder for the molecular descriptors of CANDLE's first pilot: 6,198,123 parameters.
# `features` follows the data. LBANN's related models use --set activation=selu or relu, and Adam or RMSProp.
version: 1
name: candle-autoencoder
parameters: {features: 1023, narrow: 1, activation: sigmoid}
input: {channels: $features}
layers:
  - {name: encode1, type: dense, outputs: 2000/$narrow, activation: $activation}
  - {name: encode2, type: dense, outputs: 500/$narrow, activation: $activation}
  - {name: encode3, type: dense, outputs: 100/$narrow, activation: $activation}
  - {name: decode3, type: dense, outputs: 500/$narrow, activation: $activation}
  - {name: decode2, type: dense, outputs: 2000/$narrow, activation: $activation}
  - {name: decode1, type: dense, outputs: $features, activation: sigmoid}
  - {name: loss, type: squared_error, target: input}
train: {epochs: 4, batch: 128, optimizer: adagrad, lr: 0.01, decay: 0, validation: 0.1, init: {dense: glorot-uniform}}
