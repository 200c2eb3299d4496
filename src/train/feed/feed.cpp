#include "train/feed/feed.hpp"

#include "core/random.hpp"

namespace pragmanet {
namespace {

/// A centre and a scale for each channel.
std::vector<float> factors_for(const Preprocessing& input, double range) {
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
    : device_(device),
      samples_(samples),
      draws_(training && model.recipe.mixes() ? 2 : 1),
      slice_(draws_ * slice),
      ring_(device.kind == Device::Kind::gpu ? 2 * slice_ : slice_) {
  const std::vector<float> factors = factors_for(model.preprocessing, samples.scale);
  factors_ = upload(device, factors);
  const void* truth =
      samples.labels.empty() ? static_cast<const void*>(samples.targets.data()) : samples.labels.data();
  if (samples.is_streamed()) {
    values_ = Buffer(device, ring_ * samples.sample_bytes());
    truth_ = Buffer(device, bytes_of<float>(ring_ * samples.truth_size()));
    std::vector<std::int32_t> places = file_order(ring_ + slice_);
    for (std::int32_t& place : places) place %= ring_;
    order_ = upload(device, places);
  } else {
    order_ = Buffer(device, bytes_of<std::int32_t>(draws_ * samples.count));
    if (!device.is_host()) {
      values_ = Buffer(device, std::ssize(samples.bytes()));
      copy_bytes(device, values_.data(), host_device(), samples.bytes().data(), std::ssize(samples.bytes()));
      truth_ = samples.labels.empty() ? upload(device, samples.targets) : upload(device, samples.labels);
    }
  }
  stored_ = {.values = values_.data() ? values_.data<void>() : samples.bytes().data(),
             .element = samples.element,
             .shape = samples.shape,
             .truth = static_cast<const std::int32_t*>(values_.data() ? truth_.data<void>() : truth),
             .truth_size = model.graph.task() == Task::reconstruction ? 0 : samples.truth_size(),
             .factors = factors_.data<float>(),
             .factor_count = std::ssize(factors) / 2,
             .logarithm = model.preprocessing.logarithm};
  if (training) augmenter_.emplace(device, samples, model, slice);
  if (!training && model.recipe.test_flip) flips_ = upload(device, std::vector<std::uint8_t>(slice, 1));
  if (const auto& augmentation = model.recipe.augmentation;
      training && augmentation && (augmentation->moves_pixels() || samples.shape != model.graph.input())) {
    crop_ = {model.graph.input(), true, augmentation->pad, augmentation->flip,
             static_cast<float>(augmentation->zoom)};
    if (augmentation->alternates) {
      alternating_seed_ = model.recipe.seed;
      flips_ = Buffer(device, draws_ * samples.count);
    }
  } else if (samples.shape != model.graph.input()) {
    crop_ = {model.graph.input()};
  }
}

void Feed::start(std::vector<std::int32_t> sequence, Index epoch) {
  position_ = fetched_ = 0;
  stream_.reset();
  if (alternating_seed_) {
    const Random first_flips(*alternating_seed_, Random::Purpose::augmentation, 1);
    std::vector<std::uint8_t> flips(sequence.size());
    std::ranges::transform(sequence, flips.begin(),
                           [&](Index sample) { return (first_flips.below(2, sample) + epoch) % 2; });
    upload(device_, flips_.data(), flips);
  }
  if (samples_.is_streamed()) {
    stream_ = std::make_unique<Stream>(samples_, std::move(sequence), slice_);
  } else {
    upload(device_, order_.data(), sequence);
  }
}

void Feed::fetch_until(Index end) {
  for (Index count = 0; fetched_ < end; fetched_ += count) {
    const Index place = fetched_ % ring_;
    count = std::min(end - fetched_, ring_ - place);
    stream_->take(count, device_, values_.data() + place * samples_.sample_bytes(),
                  truth_.data() + bytes_of<float>(place * samples_.truth_size()));
  }
}

void Feed::fetch_ahead() {
  if (stream_) fetch_until(std::min(position_ + ring_ - slice_, fetched_ + stream_->ready()));
}

void Feed::next(const Gather& gather, const Slice& slice, const Network& network, double batch_weight) {
  const Index count = draws_ * slice.samples;
  if (stream_) fetch_until(position_ + count);
  if (alternating_seed_) crop_.value().flips = flips_.data<std::uint8_t>() + position_;
  latest_ = {.stored = stored_,
             .order = order_.data<std::int32_t>() + (stream_ ? position_ % ring_ : position_),
             .samples = count,
             .x = network.tensor<float>(Graph::kInput),
             .truth = network.tensor<std::int32_t>(Graph::kTruth),
             .crop = crop_,
             .key = Random(slice.seed, Random::Purpose::augmentation).bits(slice.step),
             .first = draws_ * slice.first_sample};
  augmenter_ ? augmenter_->run(gather, latest_, slice, batch_weight) : gather.kernel(latest_);
  position_ += count;
}

void Feed::mirror(const Gather& gather) const {
  GatherCall call = latest_;
  call.crop = crop_.value_or(Crop{samples_.shape});
  call.crop->flips = flips_.data<std::uint8_t>();
  gather.kernel(call);
}

}  // namespace pragmanet
