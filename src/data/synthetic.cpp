#include "data/data_set.hpp"

#include <algorithm>
#include <cstring>

#include "core/random.hpp"
#include "data/classes.hpp"

namespace pragmanet {

Samples synthetic_samples(const DataRequest& request, Index count, Index stream) {
  const auto random = [&](Index part) {
    return Random(request.seed, Random::Purpose::generated_data, 2 * stream + part);
  };
  const Random inputs = random(0), truths = random(1);
  const Index size = request.shape.size(), vocabulary = request.vocabulary,
              target_size = has_targets(request.task)            ? request.outputs
                            : request.task == Task::segmentation ? request.mask.size()
                                                                 : 0,
              classes = request.task == Task::segmentation ? request.outputs : 0;
  Samples samples{request.shape, vocabulary > 0 ? Element::float32 : Element::uint8, count, target_size, {},
                  "synthetic"};
  samples.scale = vocabulary > 0 ? 1 : 255;
  require_room_to_index(count, samples.source);
  for (Index n = 0; request.task == Task::classification && n < count; ++n)
    samples.labels.push_back(static_cast<std::int32_t>(truths.below(request.outputs, n)));
  samples.open = [=] {
    return [=](Index n, std::uint8_t* values, float* targets) {
      for (Index i = 0; i < size && vocabulary == 0; ++i)
        values[i] = static_cast<std::uint8_t>(inputs.bits(n * size + i));
      for (Index i = 0; i < size && vocabulary > 0; ++i) {
        const auto token = static_cast<float>(inputs.below(vocabulary, n * size + i));
        std::memcpy(values + bytes_of<float>(i), &token, sizeof token);
      }
      for (Index i = 0; i < target_size; ++i)
        targets[i] = classes > 0 ? static_cast<float>(truths.below(classes, n * target_size + i))
                                 : static_cast<float>(truths.uniform(n * target_size + i) + 1) / 2;
    };
  };
  return samples;
}

DataSet synthetic_data(const DataRequest& request) {
  const Index usual = std::clamp<Index>((Index{256} << 20) / request.shape.size(), 32, 1024);
  const auto size = [](Index asked, Index otherwise) {
    return asked == DataRequest::kAll ? otherwise : asked;
  };
  return {"synthetic noise",
          request.class_names.empty() ? numbered_classes(request.outputs) : request.class_names,
          synthetic_samples(request, size(request.train, usual), 0),
          synthetic_samples(request, size(request.test, usual / 4), 1)};
}

}  // namespace pragmanet
