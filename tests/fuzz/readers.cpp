// libFuzzer's targets, one for each reader: `fuzz-readers --reader=NAME CORPUS`.
//
// An input is a byte of choices, and then the reader's files with kNextFile between them. A reader may accept
// them, or throw an Error that names one; anything else is a finding.
#include <isa-l/crc.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <fstream>
#include <map>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/data_set.hpp"
#include "data/images/codec/codec.hpp"
#include "io/lbann/import.hpp"
#include "io/model_file.hpp"
#include "io/weights/checkpoint.hpp"
#include "io/yaml/document.hpp"
#include "nn/network.hpp"
#include "train/identity.hpp"

namespace pragmanet {
namespace {

constexpr std::string_view kNextFile = "\n--next file--\n";

const Path& scratch() {
  static const Path folder =
      std::filesystem::temp_directory_path() / fmt::format("pragmanet-fuzz-{}", getpid());
  return folder;
}

void require(bool holds, std::string_view what) {
  if (holds) return;
  fmt::print(stderr, "finding: {}\n", what);
  std::abort();
}

class Input {
 public:
  explicit Input(std::string_view bytes) : choices_(bytes.front()), rest_(bytes.substr(1)) {}

  /// One of `count`, from those choices that are left.
  int choose(int count) { return std::exchange(choices_, choices_ / count) % count; }

  std::string take() {
    const std::string part(rest_.substr(0, rest_.find(kNextFile)));
    rest_.remove_prefix(std::min(part.size() + kNextFile.size(), rest_.size()));
    return part;
  }

  static Path write(const char* name, const std::string& content) {
    std::ofstream(scratch() / name, std::ios::binary) << content;
    return scratch() / name;
  }
  Path write(const char* name) { return write(name, take()); }

 private:
  std::uint8_t choices_;
  std::string_view rest_;
};

/// Whatever is accepted must be safe to hand to the kernels.
void load_samples(Input& input, const Shape& image) {
  DataRequest request{.root = scratch(), .test = 0, .memory = 1e9, .shape = image};
  request.task = static_cast<Task>(input.choose(3));
  request.outputs = request.task == Task::regression ? 1 : 0;
  const int kind = input.choose(4);
  request.any_size = kind == 1;
  request.vocabulary = kind == 2 ? 50 : 0;
  if (kind == 2) request.shape = {1, 1, image.size()};
  request.picture = request.shape;
  request.transpose = kind == 3;
  request.stream = input.choose(2) == 1;
  request.raw = static_cast<Element>(input.choose(3));
  request.label_field = std::array{"", "first", "coarse"}[input.choose(3)];

  const DataSet data = load_data(request);
  const Samples& samples = data.train;
  require(request.any_size || samples.shape == request.shape, "a sample's shape");
  require(std::ssize(samples.labels) == (request.task == Task::classification ? samples.count : 0),
          "the labels' count");
  for (const std::int32_t label : samples.labels)
    require(label >= 0 && label < std::ssize(data.class_names), "a label");
  std::vector<std::uint8_t> values(samples.sample_bytes());
  std::vector<float> targets(samples.target_size);
  const Samples::Reader read = samples.reader();
  for (Index n = 0; n < std::min<Index>(samples.count, 20); ++n) {
    read(n, values.data(), targets.data());
    for (Index i = 0; i < samples.shape.size(); ++i) {
      const float value = value_at(values.data(), samples.element, i);
      require(std::isfinite(value) && (request.vocabulary == 0 || (value >= 0 && value < request.vocabulary)),
              "a value");
    }
  }
}

/// It must plan, and come back the same from the text that is saved with its weights.
void use_model(const Model& model) {
  Timeline timeline(false);
  const Planner planner("loops", host_device(), {});
  const Network network(model.graph, planner, {1, false, true, model.recipe.frozen_in(0, model.graph)},
                        timeline);
  require(network.bytes() > 0, "a network's memory");
  require(!model.weights || std::ssize(*model.weights) == model.graph.flat_size(), "the weights' count");
  Model saved = parse_model(yaml_of(*model.spec), "the saved text");
  saved.preprocessing = model.preprocessing;
  require(!difference(saved, model), "the saved text");
}

constexpr Shape kDigit{1, 12, 10};

void idx(Input& input) {
  input.write("train-images-idx3-ubyte");
  input.write("train-labels-idx1-ubyte");
  load_samples(input, kDigit);
}

void cifar(Input& input) {
  input.write("train.bin");
  const std::string names = input.take();
  for (const char* name : {"batches.meta.txt", "coarse_label_names.txt"}) Input::write(name, names);
  load_samples(input, {3, 32, 32});
}

void npy(Input& input) {
  input.write("x_train.npy");
  input.write("y_train.npy");
  load_samples(input, kDigit);
}

/// Mutations would never get past the checksums, so those of a plain file are mended, unless its size is a
/// multiple of 7.
void tfrecord(Input& input) {
  std::string file = input.take();
  const auto mend = [&](std::size_t at, std::uint32_t length) {
    const std::uint32_t sum =
        std::rotr(~crc32_iscsi(reinterpret_cast<unsigned char*>(&file[at]), length, ~0U), 15) + 0xa282ead8;
    std::memcpy(&file[at + length], &sum, sizeof sum);
  };
  for (std::size_t at = 0; file.size() % 7 != 0 && !file.starts_with("\x1f\x8b") && at + 12 <= file.size();) {
    std::uint32_t length = 0;
    std::memcpy(&length, &file[at], sizeof length);
    mend(at, 8);
    if (at + 16 + length <= file.size()) mend(at + 12, length);
    at += std::size_t{16} + length;
  }
  Input::write("train.tfrecord", file);
  load_samples(input, kDigit);
}

/// Or token sequences, for a model that reads those.
void table(Input& input) {
  input.write("train.txt");
  load_samples(input, kDigit);
}

void picture(Input& input) {
  const PictureForm form{
      {3, 5, 7}, {3, 4, 4}, {static_cast<Resizing::Filter>(input.choose(3)), input.choose(2) == 1}};
  std::vector<float> pixels(form.shape.size());
  const bool decoded = pragmanet_image_codec.decode(input.take(), form, pixels.data()).fault.empty();
  require(!decoded || !std::ranges::any_of(pixels, [](float value) { return std::isnan(value); }),
          "a picture's values");
}

void safetensors(Input& input) {
  use_model(WeightsFile(input.write("model.safetensors")).trained_model({}).model);
}

void checkpoint(Input& input) {
  const Path path = input.write("checkpoint.safetensors");
  const Checkpoint found =
      input.choose(8) == 7 ? load_checkpoint(path) : checkpoint_in(path, read_safetensors(path));
  require(found.position.epoch >= 0 && found.position.batch >= 0 && found.batch > 0, "a position");
  for (const auto* state : {&found.optimizer.velocity, &found.optimizer.squares})
    require(state->empty() || state->size() == found.trained.weights.size(), "the optimizer's state");
}

void model(Input& input) { use_model(load_model(input.write("model.yaml"))); }
void onnx(Input& input) { use_model(load_model(input.write("model.onnx"))); }

/// The options name the data, so that no path in the input is ever opened.
void lbann_files(Input& input) {
  using namespace std::string_literals;
  lbann::Arguments arguments{{{"--data_filedir", scratch()}}};
  for (const char* name : {"model", "reader", "optimizer"}) arguments.paths["--"s + name] = input.write(name);
  const bool images = input.choose(2) == 1;
  const Path data =
      Input::write("data", images ? "\0\0\x08\x03\0\0\0\x01\0\0\0\x0c\0\0\0\x0a"s + std::string(120, 'x')
                                  : "1\t2\t3\t4\t5\t6\t7\n");
  for (const char* role : {"train", "test"}) {
    arguments.paths["--data_filename_"s + role] = data;
    if (images) arguments.paths["--label_filename_"s + role] = data;
  }
  use_model(lbann::import_run(arguments).model);
}

void (*reader)(Input&) = nullptr;

void choose_reader(std::span<char*> arguments) {
  const std::map<std::string, void (*)(Input&)> readers{{"idx", idx},
                                                        {"cifar", cifar},
                                                        {"npy", npy},
                                                        {"tfrecord", tfrecord},
                                                        {"table", table},
                                                        {"picture", picture},
                                                        {"safetensors", safetensors},
                                                        {"checkpoint", checkpoint},
                                                        {"model", model},
                                                        {"onnx", onnx},
                                                        {"lbann", lbann_files}};
  for (const auto& [name, function] : readers) {
    if (std::ranges::count(arguments, "--reader=" + name) > 0) reader = function;
  }
  require(reader != nullptr, "give --reader=NAME");
  divert_notices([](const std::string&) {});
  std::filesystem::create_directories(scratch());
  std::atexit([] { std::filesystem::remove_all(scratch()); });
}

void try_input(std::string_view bytes) {
  try {
    Input input(bytes);
    reader(input);
  } catch (const UsageError& error) {
    require(false, fmt::format("a file is blamed on the command line: {}", error.what()));
  } catch (const Error& error) {
    const std::string_view message = error.what();
    require(message.find(scratch().native()) != std::string_view::npos,
            fmt::format("no file is named in: {}", message));
  }
}

}  // namespace
}  // namespace pragmanet

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chose these.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  pragmanet::choose_reader({*argv, *argv + *argc});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  if (size > 0) pragmanet::try_input({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
