#include "check/check.hpp"

#include "backend/loops/backend.hpp"
#include "backend/step.hpp"
#include "check/compare.hpp"
#include "check/guarded_array.hpp"
#include "core/random.hpp"

namespace pragmanet::check {
namespace {

constexpr Index kWeights = 20011;

/// With decays of their own, and gaps that must stay as they are.
std::vector<UpdateRange> update_ranges() {
  return {{{0, 64}, 0.25}, {{128, 131}, 0}, {{192, kWeights - 2}, 0.01}};
}

Values reals(Index count, Index stream) {
  Values values(count);
  for (Index i = 0; i < count; ++i)
    values[i] = static_cast<float>(Random(0, Random::Purpose::check, stream).uniform(i));
  return values;
}

template <class T>
GuardedArray holding(const Device& device, const Values& values) {
  GuardedArray array(device, bytes_of<T>(std::ssize(values)));
  array.write<T>(values);
  return array;
}

template <class T>
NamedValues result(const std::string& name, const GuardedArray& array, Index count) {
  array.require_guards();
  return {name, array.read<T>(count)};
}

template <class T>
std::vector<NamedValues> run_update(Backend& backend, const UpdateRule& rule, const Device& device) {
  Values squares = reals(kWeights, 3);
  for (double& square : squares) square = std::abs(square);
  const GuardedArray w = holding<T>(device, reals(kWeights, 0)), g = holding<T>(device, reals(kWeights, 1)),
                     v = holding<T>(device, reals(kWeights, 2)), s = holding<T>(device, squares);
  const UpdateKernel kernel = backend.plan_update(rule, update_ranges());
  for (const Index count : {1, 2}) {
    kernel({w.data(), g.data(), keeps_velocity(rule.method) ? v.data() : nullptr,
            keeps_squares(rule.method) ? s.data() : nullptr, 0.5 / count, count});
  }
  backend.wait();
  return {result<T>("weights", w, kWeights), result<T>("velocity", v, kWeights),
          result<T>("squares", s, kWeights)};
}

template <class StepCall>
void run_step_kernel(const Planned<StepKernel<StepCall>>& planned,
                     const std::type_identity_t<StepCall>& call) {
  planned.kernel(call);
  planned.backend->wait();
}

double check_gather(const Planner& planner, const Device& device) {
  constexpr Index kSize = 37;
  const Values labels{7, 8, 9, 10, 11}, order{4, 0, 3, 3};
  Values pixels(labels.size() * kSize), x, chosen;
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = i * 7 % 256;
  for (const double image : order) {
    for (Index i = 0; i < kSize; ++i) x.push_back(pixels[static_cast<Index>(image) * kSize + i] * 0.5 - 3);
    chosen.push_back(labels[static_cast<Index>(image)]);
  }
  const GuardedArray all_pixels = holding<std::uint8_t>(device, pixels),
                     all_labels = holding<std::int32_t>(device, labels),
                     positions = holding<std::int32_t>(device, order);
  const GuardedArray batch(device, bytes_of<float>(std::ssize(x))),
      batch_labels(device, bytes_of<float>(std::ssize(order)));
  const GuardedArray factors = holding<float>(device, {6, 0.5});
  const StoredSamples stored{.values = all_pixels.data(),
                             .shape = {1, 1, kSize},
                             .truth = array_at<std::int32_t>(all_labels.data(), 0),
                             .factors = array_at<float>(factors.data(), 0)};
  GatherCall call{stored, array_at<std::int32_t>(positions.data(), 0), std::ssize(order),
                  array_at<float>(batch.data(), 0), array_at<std::int32_t>(batch_labels.data(), 0)};
  double worst = 0;
  for (const bool cropped : {false, true}) {
    batch.poison();
    batch_labels.poison();
    if (cropped) call.crop = {stored.shape, true};  // Of everything, which leaves chance no choice.
    run_step_kernel(planner.first_offer(&Backend::plan_gather), call);
    worst = compare(
        {result<float>("", batch, std::ssize(x)), result<std::int32_t>("", batch_labels, std::ssize(order))},
        {{"batch", x}, {"labels", chosen}}, 0);
  }
  return worst;
}

double check_sums(const Planner& planner, const Device& device) {
  constexpr Index kParts = 3, kCount = 67;
  const Values values = reals(kParts * kCount, 0);
  Values total(kCount), twice_dealt(kLossSums);
  for (Index i = 0; i < std::ssize(values); ++i) {
    total[i % kCount] += values[i];
    twice_dealt[i % kLossSums] += 2 * values[i];
  }
  const GuardedArray parts = holding<float>(device, values), sum(device, bytes_of<float>(kCount)),
                     zeros(device, bytes_of<float>(kCount)), losses(device, bytes_of<double>(kLossSums));
  run_step_kernel(planner.first_offer(&Backend::plan_reduce),
                  {array_at<float>(parts.data(), 0), kParts, kCount, array_at<float>(sum.data(), 0)});
  fill_zeros(device.id, array_at<float>(zeros.data(), 0), kCount);
  for (const bool add : {false, true}) {
    run_step_kernel(
        planner.first_offer(&Backend::plan_loss),
        {array_at<float>(parts.data(), 0), std::ssize(values), array_at<double>(losses.data(), 0), add});
  }
  return compare({result<float>("", sum, kCount), result<float>("", zeros, kCount),
                  result<double>("", losses, kLossSums)},
                 {{"sum of gradients", total}, {"zeros", Values(kCount)}, {"sums of losses", twice_dealt}},
                 kTolerance);
}

}  // namespace

UpdateCases update_cases() {
  return {{"SGD", {}},
          {"SGD, clipped", {.clip = 0.5}},
          {"Nesterov", {Method::nesterov}},
          {"Adam, clipped", {.method = Method::adam, .clip = 0.5}},
          {"AdamW", {Method::adamw, 0.8, 0.9}},
          {"AdaGrad", {Method::adagrad}},
          {"RMSProp", {.method = Method::rmsprop, .beta2 = 0.99}}};
}

bool plans_updates(Backend& backend, const UpdateRule& rule) {
  return backend.plan_update(rule, update_ranges()) != nullptr;
}

double check_update(Backend& backend, const UpdateRule& rule, const Device& device) {
  return compare(run_update<float>(backend, rule, device),
                 run_update<double>(*loops::make_backend<double>(host_device()), rule, host_device()),
                 kTolerance);
}

double check_batch_kernels(const Planner& planner, const Device& device) {
  return std::max(check_gather(planner, device), check_sums(planner, device));
}

}  // namespace pragmanet::check
