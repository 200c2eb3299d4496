"""Small runs in each of LBANN's syntaxes, and data for them."""

import numpy as np
import pytest

from support import probed, write_file

needs_libraries = pytest.mark.skipif(
    not (probed("host", "WITH_PROTOBUF") and probed("host", "WITH_TABLES")), reason="it needs protobuf and libcsv"
)

INDEXED = """model {
  objective_function: "mean_squared_error" mini_batch_size: 8 num_epochs: 2
  layer { index: 1 parent: 1 input_distributed_minibatch {} }
  layer { index: 2 parent: 1 fully_connected { num_neurons: 4 has_bias: true } }
  layer { index: 3 parent: 2 selu {} }
  layer { index: 4 parent: 3 num_neurons_from_data_reader: true fully_connected {} }
  layer { index: 5 parent: 4 sigmoid {} }
  layer { index: 6 parent: 5 reconstruction { original_layer: 1 } }
}
"""
ORDERED = """model {
  objective_function { mean_squared_error {} } mini_batch_size: 8 num_epochs: 2
  layer { name: "rows" input {} }
  layer { name: "fully_connected2" fully_connected { num_neurons: 4 has_bias: true } }
  layer { selu {} }
  layer { num_neurons_from_data_reader: true fully_connected {} }
  layer { sigmoid {} }
  layer { reconstruction { original_layer: "rows" } }
}
"""
GRAPH = """model {
  objective_function { layer_term { layer: "error" } } mini_batch_size: 8 num_epochs: 2
  layer { name: "source" children: "rows spare" input {} }
  layer { name: "spare" dummy {} }
  layer { name: "rows" parents: "source" split {} }
  layer { name: "fully_connected4" parents: "bend" num_neurons_from_data_reader: true fully_connected {} }
  layer { name: "fully_connected2" parents: "rows" fully_connected { num_neurons: 4 has_bias: true } }
  layer { name: "bend" parents: "fully_connected2" selu {} }
  layer { name: "copy" parents: "fully_connected4" sigmoid {} }
  layer { name: "error" parents: "copy rows" mean_squared_error {} }
}
"""
TABLES = """data_reader {
  reader { name: "csv" role: "train" shuffle: true data_filename: "first.txt" validation_percent: 0.2
           separator: '\\t' disable_labels: true }
  reader { name: "csv" role: "test" data_filename: "second.txt" separator: '\\t' disable_labels: true }
}
"""
ADAGRAD = "optimizer { adagrad { learn_rate: 0.05 eps: 1e-8 } }"


def table_text(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def write_tables():
    """Returns the rows: a response, and six inputs. The first 40 are for training."""
    rows = np.random.RandomState(0).rand(50, 7).astype(np.float32)
    write_file("first.txt", table_text(rows[:40]))
    write_file("second.txt", table_text(rows[40:]))
    return rows


def lbann(model=GRAPH, reader=TABLES, optimizer=ADAGRAD):
    """Writes the three files, and returns the arguments that name them."""
    texts = {"model": model, "reader": reader, "optimizer": optimizer}
    return [*(f"--{name}={write_file(f'{name}.prototext', text)}" for name, text in texts.items()), "--timers=off"]
