// PragmaNet as a library, for C++17 and later. docs/library.md is the manual.
//
// It never prints, exits, handles a signal or starts MPI. A failure is a std::exception whose what() names
// the cause in one line, and leaves the net as it was. One thread at a time may use the library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "pragmanet/version.hpp"

namespace pragmanet {
inline namespace v1 {

/// An option of the command line, without its dashes: {"epochs", 3}, {"on", "gpu"}, {"no-shuffle", true}.
struct Option {
  Option(std::string key, std::string text) : name(std::move(key)), value(std::move(text)) {}
  Option(std::string key, double number);

  template <class Whole, std::enable_if_t<std::is_integral_v<Whole>, int> = 0>
  Option(std::string key, Whole whole)
      : Option(std::move(key), std::is_same_v<Whole, bool> ? (whole ? "on" : "off") : std::to_string(whole)) {
  }

  std::string name, value;
};

using Options = std::vector<Option>;

/// A view of the caller's numbers, which need last only for the call that takes it.
struct Array {
  enum class Type : std::uint8_t { uint8, int32, float32 };

  Array() = default;
  Array(const std::uint8_t* first, std::size_t count) : type(Type::uint8), data(first), size(count) {}
  Array(const std::int32_t* first, std::size_t count) : type(Type::int32), data(first), size(count) {}
  Array(const float* first, std::size_t count) : data(first), size(count) {}

  /// From a vector, an array or a span.
  template <class Numbers, class Pointer = decltype(std::data(std::declval<const Numbers&>())),
            std::enable_if_t<std::is_constructible_v<Array, Pointer, std::size_t>, int> = 0>
  Array(const Numbers& numbers) : Array(std::data(numbers), std::size(numbers)) {}

  Type type = Type::float32;
  const void* data = nullptr;
  std::size_t size = 0;
};

/// A step of training that has just been taken. Later versions may append members.
struct Step {
  std::int64_t epoch;    ///< From 0.
  std::int64_t number;   ///< From 0, over all epochs of this call,
  std::int64_t count;    ///< and how many are planned.
  std::int64_t samples;  ///< In its batch.
  double loss;           ///< The batch's mean, before the update.
  double rate;
  double ms;
};

/// Returns whether training is to go on.
using OnStep = std::function<bool(const Step&)>;

/// Means over the samples: "loss", and the model's metrics, such as "accuracy" or "mae".
using Scores = std::map<std::string, double>;

/// An epoch that has just ended. Later versions may append members.
struct Epoch {
  std::int64_t number;  ///< From 0.
  double loss;          ///< The mean over its steps.
  double ms;
  Scores scores;  ///< Of the validation samples, or else the test samples. Empty if there are neither.
};

/// Either may be empty.
struct Callbacks {
  OnStep on_step;
  std::function<void(const Epoch&)> on_epoch;
};

struct Batch {
  Array inputs, answers;
};

/// What is saved with a model, under PyTorch's name and in its layout.
struct Tensor {
  enum class Kind : std::uint8_t { trained, statistic, constant };

  std::string name, layer;
  std::vector<std::int64_t> shape;
  Kind kind;
};

/// One kernel's part in a step of training.
struct Timing {
  std::string name;     ///< "conv2"; "conv2+pool2" if they are fused; "(gather)" if it belongs to no layer.
  std::string pass;     ///< Such as "forward", "weight_gradient" or "update".
  std::string backend;  ///< Who ran it.
  double ms;            ///< The median over the steps.
};

/// A model with its weights, and the devices that it runs on.
///
/// In arrays, samples follow one another, each as [depth][height][width][channels]. Inputs are normalised as
/// the model says, bytes after division by 255. Answers are a class for each sample, counted from 0; or
/// `outputs()` targets for each; or empty, for a model that reconstructs its input.
class Net {
 public:
  /// From a built-in model's name, or a model file's path. Options choose the devices, and `set` parameters.
  static Net from_model(const std::string& model, const Options& options = {});
  /// Likewise, from the text of a model file.
  static Net from_yaml(const std::string& text, const Options& options = {});
  /// From what `save` or `pragmanet train` wrote; or, given the option `model`, from PyTorch's safetensors.
  static Net from_weights(const std::filesystem::path& file, const Options& options = {});

  /// One that has been moved from may only be assigned to, or destroyed.
  Net(Net&&) noexcept;
  Net& operator=(Net&&) noexcept;
  ~Net();

  /// Follows the model's recipe, as the options change it for this call, from the present weights and with a
  /// new optimizer. The net gets its new weights on return. Scores the data set's test samples.
  Scores train(const std::filesystem::path& data, const Options& options = {}, const OnStep& on_step = {});
  /// Scores the share that `validation` holds out, or else the samples that it trained on.
  Scores train(Array inputs, Array answers, const Options& options = {}, const OnStep& on_step = {});

  /// As `train`, but it scores only samples that it does not train on, and does so after each epoch. When the
  /// callback says to stop, it returns at once. Each call goes on to new shuffles and new random numbers.
  void fit(const std::filesystem::path& data, const Options& options = {}, const Callbacks& callbacks = {});
  void fit(Batch training, Batch validation = {}, const Options& options = {},
           const Callbacks& callbacks = {});

  /// One step of a loop of your own, at a constant rate unless you change it. Returns the batch's mean loss.
  /// The optimizer goes on from the last step, until `train` or `fit` is called.
  double step(Array inputs, Array answers, const Options& options = {});
  /// Its two halves. The second takes only the option `lr`.
  double compute_gradients(Array inputs, Array answers, const Options& options = {});
  void apply_gradients(const Options& options = {});
  /// What the schedule gives step `number`, where an epoch has so many.
  double rate_at(std::int64_t number, std::int64_t steps_each_epoch, const Options& options = {}) const;

  std::vector<Tensor> tensors() const;
  std::vector<float> weights(const std::string& tensor) const;
  void set_weights(const std::string& tensor, Array values);
  /// Of the latest `step` or `compute_gradients`.
  std::vector<float> gradients(const std::string& tensor) const;
  void set_gradients(const std::string& tensor, Array values);

  /// Scores the data set's test samples.
  Scores evaluate(const std::filesystem::path& data, const Options& options = {});
  Scores evaluate(Array inputs, Array answers);

  /// [samples][outputs()]. With classes, these are their probabilities.
  std::vector<float> predict(Array inputs);
  std::vector<float> predict_pictures(const std::vector<std::filesystem::path>& files);

  /// As safetensors, with all that `from_weights` and `pragmanet predict` need. Replaces any such file.
  void save(const std::filesystem::path& file) const;

  /// Likewise as ONNX, up to but without the loss.
  void export_onnx(const std::filesystem::path& file) const;

  /// Of the latest training, in the order of a step.
  std::vector<Timing> timers() const;

  /// The extents of a sample, in the order of arrays: {28, 28, 1}.
  std::vector<std::int64_t> input_shape() const;
  std::int64_t outputs() const;
  /// Likewise of a prediction: {10}, or {128, 128, 2}.
  std::vector<std::int64_t> output_shape() const;
  /// What the model says of itself: "name"; "task", such as "classification"; the recipe's "epochs"; and the
  /// "layout" of other programs' arrays, "channels_first" or "channels_last", if it has one. "features" is
  /// "open" while the first training may still choose the size of a sample.
  std::map<std::string, std::string> facts() const;
  /// Empty for a model without classes.
  std::vector<std::string> class_names() const;

 private:
  friend class Passes;
  struct State;
  explicit Net(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// A net's layers, for a caller who has the weights, the loss and the optimizer. Inputs are taken as they
/// are. Lists of tensors follow `Net::tensors`.
class Passes {
 public:
  enum class Mode : std::uint8_t { inference, training, training_with_input_gradients };

  /// For batches of up to so many samples, on the net's first device. It takes the option `freeze`.
  Passes(const Net& net, std::int64_t samples, Mode mode, const Options& options = {});
  Passes(Passes&&) noexcept;
  Passes& operator=(Passes&&) noexcept;
  ~Passes();

  /// Writes the `outputs()` numbers that the loss would read, for each sample. A tensor that is null keeps
  /// the net's values. The seed decides dropout.
  void forward(const std::vector<const float*>& tensors, const float* inputs, std::int64_t samples,
               std::uint64_t seed, float* scores);
  /// Once after each forward pass in training. What is null is left out. A statistic gets that of the batch.
  void backward(const float* score_gradients, const std::vector<float*>& gradients, float* input_gradients);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// What the program would print as a notice, such as that no GPU was found, is dropped unless there is a
/// listener. It is called from any thread, one at a time, and must not use the library.
void on_notice(std::function<void(const std::string& line)> listener);

}  // namespace v1
}  // namespace pragmanet
