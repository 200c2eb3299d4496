#include "api/arrays.hpp"

#include <cmath>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/formats/records.hpp"

namespace pragmanet::api {
namespace {

constexpr const char* kSource = "the array of inputs";

Index size_of(Array array) {
  if (!array.data && array.size > 0) throw Error("an array of {} numbers is a null pointer", array.size);
  return static_cast<Index>(array.size);
}

double number_at(Array array, Index i) {
  if (array.type == Array::Type::uint8) return static_cast<const std::uint8_t*>(array.data)[i];
  if (array.type == Array::Type::int32) return static_cast<const std::int32_t*>(array.data)[i];
  return static_cast<const float*>(array.data)[i];
}

Samples take_inputs(Array inputs, const Shape& shape, Index vocabulary, Index target_size) {
  if (size_of(inputs) == 0 || size_of(inputs) % shape.size() != 0) {
    throw Error("the inputs are {}, but the model takes one or more samples of {} each",
                counted(size_of(inputs), "number"), shape.size());
  }
  const Element element = inputs.type == Array::Type::uint8 ? Element::uint8 : Element::float32;
  const Index count = size_of(inputs) / shape.size();
  require_room_to_index(count, kSource);
  Samples samples{shape, element, count, target_size, {}, kSource};
  if (inputs.type == Array::Type::int32) {
    samples = allocate_samples(shape, element, count, target_size, kSource);
    for (Index i = 0; i < size_of(inputs); ++i)
      store_value(number_at(inputs, i), element, i, samples.values.data());
  } else {
    samples.borrowed = static_cast<const std::uint8_t*>(inputs.data);
    samples.targets.resize(count * target_size);
  }
  if (element == Element::uint8 && vocabulary == 0) return samples;
  on_all_threads({0, size_of(inputs)}, [&](Range part) {
    for (Index i = part.begin; i < part.end; ++i) {
      if (const double value = number_at(inputs, i); vocabulary > 0 || !std::isfinite(value))
        require_fit_value(value, vocabulary, [&] { return fmt::format("sample {}", i / shape.size()); });
    }
  });
  return samples;
}

void copy_labels(Array answers, Index classes, Samples& samples) {
  for (Index n = 0; n < samples.count; ++n) {
    const double label = number_at(answers, n);
    if (!(label >= 0 && label < classes && label == std::floor(label)))
      throw Error("sample {} has the label {}, but classes run from 0 to {}", n, label, classes - 1);
    samples.labels.push_back(static_cast<std::int32_t>(label));
  }
}

bool is_fit_target(float target, const Model& model) {
  if (model.tags()) return target >= 0 && target <= 1;
  const auto* masks = std::get_if<SegmentationLoss>(&model.graph.layers().back().operation);
  if (!masks) return std::isfinite(target);
  return target == masks->ignored ||
         (target >= 0 && target < model.head_width() && target == std::floor(target));
}

void copy_targets(Array answers, const Model& model, Samples& samples) {
  for (Index i = 0; i < std::ssize(samples.targets); ++i) {
    samples.targets[i] = static_cast<float>(number_at(answers, i));
    if (!is_fit_target(samples.targets[i], model))
      throw Error("sample {} has the target {}", i / samples.target_size, samples.targets[i]);
  }
}

}  // namespace

Samples samples_in(Array inputs, const Model& model) {
  return take_inputs(inputs, model.graph.input(), model.graph.vocabulary(), 0);
}

Samples samples_in(Array inputs, Array answers, const Model& model) {
  const Index target_size = model.graph.target_size(), answers_each = model.classifies() ? 1 : target_size,
              answered = answers_each > 0 ? size_of(answers) / answers_each : 0;
  const bool any_size =
      model.follows_features && answered > 0 && size_of(inputs) > 0 && size_of(inputs) % answered == 0;
  Samples samples = take_inputs(inputs, any_size ? Shape{size_of(inputs) / answered} : model.graph.input(),
                                model.graph.vocabulary(), target_size);
  if (size_of(answers) != samples.count * answers_each) {
    throw Error("the inputs are {}, so the model takes {}, not {}", counted(samples.count, "sample"),
                counted(samples.count * answers_each, "answer"), answers.size);
  }
  if (model.classifies())
    copy_labels(answers, model.follows_data && !model.weights ? limits::kExtent : model.outputs(), samples);
  copy_targets(answers, model, samples);
  return samples;
}

}  // namespace pragmanet::api
