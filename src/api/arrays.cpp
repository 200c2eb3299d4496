#include "api/arrays.hpp"

#include <cmath>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "data/formats/records.hpp"

namespace pragmanet::api {
namespace {

Index size_of(Array array) {
  if (!array.data && array.size > 0) throw Error("an array of {} numbers is a null pointer", array.size);
  return static_cast<Index>(array.size);
}

double number_at(Array array, Index i) {
  if (array.type == Array::Type::uint8) return static_cast<const std::uint8_t*>(array.data)[i];
  if (array.type == Array::Type::int32) return static_cast<const std::int32_t*>(array.data)[i];
  return static_cast<const float*>(array.data)[i];
}

Samples copy_inputs(Array inputs, const Shape& shape, Index vocabulary, Index target_size) {
  if (size_of(inputs) == 0 || size_of(inputs) % shape.size() != 0) {
    throw Error("the inputs are {}, but the model takes one or more samples of {} each",
                counted(size_of(inputs), "number"), shape.size());
  }
  const Element element = inputs.type == Array::Type::uint8 ? Element::uint8 : Element::float32;
  Samples samples =
      allocate_samples(shape, element, size_of(inputs) / shape.size(), target_size, "the array of inputs");
  Index i = 0;
  const std::function<std::string()> place = [&] { return fmt::format("sample {}", i / shape.size()); };
  for (; i < size_of(inputs); ++i) {
    const double value = number_at(inputs, i);
    require_fit_value(value, vocabulary, place);
    store_value(value, element, i, samples.values.data());
  }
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

void copy_targets(Array answers, Samples& samples) {
  for (Index i = 0; i < std::ssize(samples.targets); ++i) {
    samples.targets[i] = static_cast<float>(number_at(answers, i));
    if (!std::isfinite(samples.targets[i]))
      throw Error("sample {} has the target {}", i / samples.target_size, samples.targets[i]);
  }
}

}  // namespace

Samples samples_in(Array inputs, const Model& model) {
  return copy_inputs(inputs, model.graph.input(), model.graph.vocabulary(), 0);
}

Samples samples_in(Array inputs, Array answers, const Model& model) {
  const Index target_size = model.graph.target_size(), answers_each = model.classifies() ? 1 : target_size,
              answered = answers_each > 0 ? size_of(answers) / answers_each : 0;
  const bool any_size =
      model.follows_features && answered > 0 && size_of(inputs) > 0 && size_of(inputs) % answered == 0;
  Samples samples = copy_inputs(inputs, any_size ? Shape{size_of(inputs) / answered} : model.graph.input(),
                                model.graph.vocabulary(), target_size);
  if (size_of(answers) != samples.count * answers_each) {
    throw Error("the inputs are {}, so the model takes {}, not {}", counted(samples.count, "sample"),
                counted(samples.count * answers_each, "answer"), answers.size);
  }
  if (model.classifies())
    copy_labels(answers, model.follows_data ? limits::kExtent : model.outputs(), samples);
  copy_targets(answers, samples);
  return samples;
}

}  // namespace pragmanet::api
