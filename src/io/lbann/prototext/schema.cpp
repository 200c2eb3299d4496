#include "io/lbann/prototext/schema.hpp"

namespace pragmanet::lbann {
namespace {

const Schema& common_messages() {
  static const Schema messages{
      {"file", "model data_reader optimizer"},

      {"model",
       "name:text mini_batch_size:int num_epochs:int metric* callback* layer* data_layout:text "
       "block_size:int "
       "num_parallel_readers:int procs_per_model:int procs_per_trainer:int use_cudnn:bool disable_cuda:bool "
       "num_gpus:int"},
      {"objective_function",
       "layer_term* mean_squared_error:term* cross_entropy:term* l2_weight_regularization:term*"},
      {"layer_term", "layer:text scale_factor:real"},
      {"term", "scale_factor:real"},
      {"metric", "layer_metric categorical_accuracy pearson_correlation mean_squared_error"},
      {"layer_metric", "name:text layer:text unit:text"},

      {"callback", "print timer summary imcomm adaptive_learning_rate"},
      {"print", "interval:int"},
      {"summary", "dir:text batch_interval:int mat_interval:int"},
      {"imcomm",
       "intermodel_comm_method:text intertrainer_comm_method:text all_optimizers:bool layers:text "
       "summary_dir:text"},
      {"adaptive_learning_rate", "patience:int amt:real"},

      {"layer",
       "name:text parents:text children:text index:int parent:int num_neurons_from_data_reader:bool "
       "data_layout:text device_allocation:text "
       "input input_distributed_minibatch input_partitioned_minibatch split identity dummy "
       "fully_connected convolution pooling dropout relu sigmoid tanh selu softmax "
       "target target_distributed_minibatch:target target_partitioned_minibatch:target reconstruction "
       "mean_squared_error cross_entropy categorical_accuracy "
       "covariance:moment variance:moment multiply sqrt divide"},
      {"input", "io_buffer:text target_mode:text"},
      {"target", "io_buffer:text shared_data_reader:bool paired_input_layer:text"},
      {"fully_connected", "num_neurons:int has_bias:bool weight_initialization:text"},
      {"convolution",
       "num_dims:int num_output_channels:int has_bias:bool weight_initialization:text has_vectors:bool "
       "conv_dims:text conv_pads:text conv_strides:text conv_dims_i:int conv_pads_i:int conv_strides_i:int"},
      {"pooling",
       "num_dims:int pool_mode:text has_vectors:bool pool_dims:text pool_pads:text pool_strides:text "
       "pool_dims_i:int pool_pads_i:int pool_strides_i:int"},
      {"dropout", "keep_prob:real"},
      {"moment", "biased:bool"},

      {"optimizer", "sgd adagrad adam rmsprop"},
      {"sgd", "learn_rate:real momentum:real decay_rate:real nesterov:bool"},
      {"adagrad", "learn_rate:real eps:real"},
      {"adam", "learn_rate:real beta1:real beta2:real eps:real"},
      {"rmsprop", "learn_rate:real decay_rate:real eps:real"},

      {"data_reader", "reader*"},
      {"reader",
       "name:text role:text shuffle:bool data_filedir:text data_filename:text label_filename:text "
       "validation_percent:real percent_of_data_to_use:real train_or_test_percent:real "
       "absolute_sample_count:int max_sample_count:int firstN:bool image_preprocessor "
       "separator:text skip_rows:int skip_cols:int has_header:bool label_col:int response_col:int "
       "disable_labels:bool disable_responses:bool"},
      {"normalizer", "disable:bool scale:bool subtract_mean:bool unit_variance:bool z_score:bool"},
      {"augmenter",
       "disable:bool horizontal_flip:bool vertical_flip:bool rotation:real horizontal_shift:real "
       "vertical_shift:real shear_range:real"},
      {"noiser", "disable:bool factor:real"},
      {"image_preprocessor",  // Older files have no inner messages.
       "normalizer augmenter noiser scale:bool subtract_mean:bool unit_variance:bool z_score:bool "
       "horizontal_flip:bool vertical_flip:bool rotation:real horizontal_shift:real vertical_shift:real "
       "shear_range:real noise_factor:real disable_augmentation:bool"}};
  return messages;
}

}  // namespace

std::vector<Schema> schemas() {
  std::vector<Schema> all;
  for (const char* objective : {" objective_function", " objective_function:text"}) {
    for (const char* original : {"original_layer:text", "original_layer:int"}) {
      Schema& schema = all.emplace_back(common_messages());
      schema["model"] += objective;
      schema["reconstruction"] = original;
    }
  }
  return all;
}

}  // namespace pragmanet::lbann
