#include "report/logs/experiment_log.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <optional>

#include "core/text.hpp"

namespace pragmanet {
namespace {

std::string describe(const Shape& in) {
  return fmt::format("h: {}, w: {}, c: {}", in.height, in.width, in.channels);
}

std::string describe(const Window& window) {
  return fmt::format("filter size: {}, stride: {}, padding: {}", window.width.size, window.width.stride,
                     window.width.before);
}

const char* describe(Activation activation) { return activation == Activation::relu ? "RELU" : "- "; }

std::string describe(const Conv& op) {
  return fmt::format("{}, number of filter: {}, {}, activation: {}", describe(op.input), op.filters,
                     describe(op.window), describe(op.activation));
}

std::string describe(const MaxPool& op) { return describe(op.input) + ", " + describe(op.window); }

std::string describe(const Dense& op) {
  return fmt::format("{}, output size: {}, activation: {}", describe(Shape{op.input.size()}), op.outputs,
                     describe(op.activation));
}

std::string describe(const SoftmaxLoss& op) { return fmt::format("number of classes: {}", op.input.size()); }

}  // namespace

void ExperimentLog::begin(const DataSet& data, double read_ms, Index batches, Index devices) const {
  const Recipe& recipe = model_.recipe;
  fmt::print("- run_classifier -\nLOAD NETWORK:\n");
  fmt::print("number of layers: {}, number of classes: {}\n", model_.graph.layers().size(), model_.outputs());
  const auto line_for = [](const auto& op) -> std::string {
    if constexpr (requires { describe(op); }) return describe(op);
    return std::string(op.kName);
  };
  for (const Layer& layer : model_.graph.layers()) {
    fmt::print("{:<9} {}\n", layer.name + ':', std::visit(line_for, layer.operation));
  }
  const std::string train = printable(data.train.source.string()) + ',',
                    test = printable(data.test.source.string()) + ',';
  fmt::print("LOAD DATA:\n");
  fmt::print("training datasets:   {} {} images\n", train, data.train.count);
  fmt::print("predicting datasets: {:<{}} {} images\n", test, std::min(train.size(), test.size() + 1),
             data.test.count);
  fmt::print("io_read: {:f}\nTRAIN NETWORK:\n", read_ms);
  fmt::print("number of training images: {}, batch: {}, epoch: {}\n", data.train.count, batches,
             recipe.epochs);
  fmt::print("training config: batch size: {}, learning rate: {:f}, momentum: {:f}, decay: {:f}\n",
             data.train.count / batches, recipe.rate, recipe.rule.momentum, recipe.decay);
  fmt::print("number of devices:{}\n", devices);
  std::fflush(stdout);
}

void ExperimentLog::on_step(const StepEvent& event) {
  for (Index device = 0; device < std::ssize(event.result.devices); ++device) print_device(event, device);
  std::fflush(stdout);
}

void ExperimentLog::print_device(const StepEvent& event, Index device) const {
  const DeviceStep& step = event.result.devices[device];
  const auto ms = [&](Pass pass, std::optional<Index> layer = {}) {
    double sum = 0;
    for (const Timer& timer : step.timers)
      sum += timer.pass == pass && (!layer || (timer.layers.size() > 0 && timer.layers.begin == *layer))
                 ? timer.ms
                 : 0;
    return sum;
  };
  const auto print = [&](const std::string& label, double time) {
    fmt::print("{} epoch# {} batch# {} device# {}: {:f}\n", label, event.epoch, event.batch, device, time);
  };
  const std::vector<Layer>& layers = model_.graph.layers();
  const auto is_conv = [&](Index i) { return std::holds_alternative<Conv>(layers[i].operation); };

  for (Index i = 0; i < std::ssize(layers); ++i) {
    if (is_conv(i)) fmt::print("conv-forward: {:f}\n", ms(Pass::forward, i));
    const char* prefix = std::holds_alternative<MaxPool>(layers[i].operation) ? "max" : "";
    print(fmt::format("{:<8} forward", prefix + layers[i].name), ms(Pass::forward, i));
  }
  print("forward", ms(Pass::forward));
  for (Index i = std::ssize(layers) - 1; i >= 0; --i) {
    const double weights = ms(Pass::weight_gradient, i), data = ms(Pass::data_gradient, i);
    if (is_conv(i)) fmt::print("conv_bwd_filt: {:f}\nconv_bwd_data: {:f}\n", weights, data);
    print(fmt::format("{:<8} backward", layers[i].name), weights + data);
  }
  print("backward", ms(Pass::weight_gradient) + ms(Pass::data_gradient));
  if (event.result.devices.size() > 1) print("reduce", ms(Pass::reduce));
  for (Index i = 0; i < std::ssize(layers); ++i) {
    if (!layers[i].parameters.empty())
      print(fmt::format("{:<9} update", layers[i].name), ms(Pass::update, i));
  }
  print("update", ms(Pass::update));
  print("total_batch", step.ms);
}

void ExperimentLog::on_epoch(const EpochEvent& event) {
  fmt::print("error = {:f}\ntotal_epoch: {:f}\n", event.loss, event.ms);
  std::fflush(stdout);
}

void ExperimentLog::end(double write_ms, double accuracy, const std::string& setting) {
  fmt::print("io_write: {:f}\nINFER NETWORK:\nratio: {:f}\n{}\n", write_ms, accuracy, setting);
}

}  // namespace pragmanet
