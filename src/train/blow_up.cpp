#include "train/evaluation.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace pragmanet {
namespace {

/// Whether a network that knew only the classes' shares could have scored so.
bool is_at_chance(const Evaluation& test, const Samples& samples, Index classes) {
  std::vector<double> shares(classes);
  for (const std::int32_t label : samples.labels) shares[label] += 1.0 / samples.count;
  double entropy = 0;
  for (const double share : shares) entropy -= share > 0 ? share * std::log(share) : 0;
  const double most = std::ranges::max(shares),
               luck = 2 * std::sqrt(std::max(most * (1 - most), 0.0) / samples.count);
  return entropy > 0 && test.loss > 0.9 * entropy && test.metric("accuracy") <= most + luck;
}

}  // namespace

void require_no_blow_up(const Model& model, const Position& end, const Samples& samples,
                        const Evaluation& test) {
  constexpr double kSoaring = 100;
  const double usual = model.classifies() ? std::log(model.outputs()) : end.first_loss;
  if (usual == 0 || end.peak_loss <= kSoaring * usual || samples.source == "synthetic") return;
  const bool useless =
      model.classifies() ? is_at_chance(test, samples, model.outputs()) : test.loss > kSoaring * usual;
  if (!useless && !test.ignores_input) return;
  throw Error(
      "training blew up: the loss reached {:.3g}, and the network now does no better than a guess; {}",
      end.peak_loss,
      end.first_loss > 5 * usual ? fmt::format("it was {:.3g} from the start, so the inputs are probably too "
                                               "large: divide them with --scale",
                                               end.first_loss)
                                 : "the rate is probably too high: lower it with --lr");
}

}  // namespace pragmanet
