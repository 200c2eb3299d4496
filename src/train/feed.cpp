#include "train/feed.hpp"

#include "core/random.hpp"

namespace pragmanet {
namespace {

/// A centre and a scale for each channel.
std::vector<float> factors_for(const Preprocessing& input, Element element, bool tokens) {
  const double range = element == Element::uint8 && !tokens && !input.logarithm ? 255 : 1;
  std::vector<float> factors;
  for (std::size_t c = 0; c < std::max(input.mean.size(), input.deviation.size()); ++c) {
    const double mean = input.mean[c % input.mean.size()],
                 deviation = input.deviation[c % input.deviation.size()];
    factors.insert(factors.end(),
                   {static_cast<float>(range * mean), static_cast<float>(1 / (range * deviation))});
  }
  return factors;
}

}  // namespace

Feed::Feed(const Device& device, const Samples& samples, const Model& model, Index slice, bool training)
    : device_(device), samples_(samples), slice_(slice) {
  const std::vector<float> factors =
      factors_for(model.preprocessing, samples.element, model.graph.vocabulary() > 0);
  factors_ = upload(device, factors);
  const void* truth =
      samples.labels.empty() ? static_cast<const void*>(samples.targets.data()) : samples.labels.data();
  if (samples.is_streamed()) {
    values_ = Buffer(device, slice * samples.sample_bytes());
    truth_ = Buffer(device, bytes_of<float>(slice * samples.truth_size()));
    order_ = upload(device, file_order(slice));
  } else {
    order_ = Buffer(device, bytes_of<std::int32_t>(samples.count));
    if (!device.is_host()) {
      values_ = upload(device, samples.values);
      truth_ = samples.labels.empty() ? upload(device, samples.targets) : upload(device, samples.labels);
    }
  }
  stored_ = {.values = values_.data() ? values_.data<void>() : samples.values.data(),
             .element = samples.element,
             .shape = samples.shape,
             .truth = static_cast<const std::int32_t*>(values_.data() ? truth_.data<void>() : truth),
             .truth_size = model.graph.task() == Task::reconstruction ? 0 : samples.truth_size(),
             .factors = factors_.data<float>(),
             .factor_count = std::ssize(factors) / 2,
             .logarithm = model.preprocessing.logarithm};
  if (const auto& augmentation = model.recipe.augmentation; training && augmentation) {
    crop_ = {model.graph.input(), true, augmentation->pad, augmentation->flip,
             static_cast<float>(augmentation->zoom)};
  } else if (samples.shape != model.graph.input()) {
    crop_ = {model.graph.input()};
  }
}

void Feed::start(std::vector<std::int32_t> sequence) {
  position_ = 0;
  stream_.reset();
  if (samples_.is_streamed()) {
    stream_ = std::make_unique<Stream>(samples_, std::move(sequence), slice_);
  } else {
    upload(device_, order_.data(), sequence);
  }
}

void Feed::next(const Slice& slice, const Network& network) {
  if (stream_) stream_->take(slice.samples, device_, values_.data(), truth_.data());
  const loops::Batch batch{order_.data<std::int32_t>() + (stream_ ? 0 : position_), slice.samples,
                           network.tensor<float>(Graph::kInput), network.tensor<std::int32_t>(Graph::kTruth)};
  position_ += slice.samples;
  if (!crop_) return loops::gather_batch(device_.id, stored_, batch);
  const std::uint64_t key = Random(slice.seed, Random::Purpose::augmentation).bits(slice.step);
  loops::gather_crops(device_.id, stored_, batch, *crop_, key, slice.first_sample);
}

}  // namespace pragmanet
