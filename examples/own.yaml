# visinfer sweep examples/own.yaml --data DATASET --name own
trials: 4
folds: 5
families:
  mlp:
  convolution: {build: "convolution.py:build", inputs: tokens, filters: [4, 8], epochs: 10}
  queries: {build: "attention.py:build", inputs: tokens, width: 16, epochs: 10}
