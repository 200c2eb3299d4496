#include "train/evaluation.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>

#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "device/host/host.hpp"

namespace pragmanet {
namespace {

using Values = std::span<const float>;

/// How many classes come before the true one. A tie goes to the earlier class.
Index rank_of(Values chances, Index label) {
  Index rank = 0;
  for (Index c = 0; c < std::ssize(chances); ++c)
    rank += chances[c] > chances[label] || (chances[c] == chances[label] && c < label) ? 1 : 0;
  return rank;
}

double mean_distance(Values a, Values b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += std::abs(a[i] - b[i]);
  return sum / a.size();
}

/// Pearson's r, or 0 where one side is constant.
double correlation(Values a, Values b) {
  const double mean_a = std::accumulate(a.begin(), a.end(), 0.0) / a.size(),
               mean_b = std::accumulate(b.begin(), b.end(), 0.0) / b.size();
  double aa = 0, ab = 0, bb = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    aa += (a[i] - mean_a) * (a[i] - mean_a);
    ab += (a[i] - mean_a) * (b[i] - mean_b);
    bb += (b[i] - mean_b) * (b[i] - mean_b);
  }
  return aa * bb > 0 ? ab / std::sqrt(aa * bb) : 0;
}

/// Counts each pixel that isn't ignored under its true class and its likeliest one.
void tally_pixels(const SegmentationLoss& loss, Values output, Values mask,
                  std::vector<std::atomic<Index>>& counts) {
  const Index classes = loss.input.channels;
  std::vector<Index> own(counts.size());
  for (Index p = 0; p < std::ssize(mask); ++p) {
    const Values chances = output.subspan(p * classes, classes);
    const auto truth = static_cast<Index>(mask[p]);
    if (truth != loss.ignored && truth >= 0 && truth < classes)
      ++own[truth * classes + (std::ranges::max_element(chances) - chances.begin())];
  }
  for (std::size_t i = 0; i < own.size(); ++i) counts[i] += own[i];
}

/// The mean intersection over union, of the classes that occur or are predicted; and the share of pixels that
/// are right.
std::array<double, 2> mask_metrics(const Confusion& confusion) {
  double shares = 0, classes = 0, right = 0, all = 0;
  for (std::size_t c = 0; c < confusion.size(); ++c) {
    const ClassCounts counts(confusion, c);
    right += counts.right, all += counts.actual;
    if (counts.is_present()) shares += counts.iou(), ++classes;
  }
  return {shares / std::max(classes, 1.0), right / std::max(all, 1.0)};
}

/// The mean precision at each sample that has the class, going down from the likeliest. Ties share theirs.
double average_precision(std::vector<std::pair<float, bool>> samples) {
  std::ranges::sort(samples, std::greater{});
  double sum = 0, found = 0, tied = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    found += samples[i].second, tied += samples[i].second;
    if (i + 1 == samples.size() || samples[i + 1].first != samples[i].first)
      sum += std::exchange(tied, 0) * found / (i + 1);
  }
  return sum / std::max(found, 1.0);
}

/// Fills in the result's tags, from its outputs and the targets that go with them.
std::array<double, 2> tag_metrics(Values targets, Index classes, Evaluation& result) {
  double precisions = 0, present = 0, right = 0, all = 0;
  for (Index c = 0; c < classes; ++c) {
    ClassCounts& counts = result.tags.emplace_back();
    std::vector<std::pair<float, bool>> column(result.samples);
    for (Index n = 0; n < result.samples; ++n) {
      const bool given = result.outputs[n * classes + c] >= kTagThreshold,
                 actual = targets[n * classes + c] >= kTagThreshold;
      column[n] = {result.outputs[n * classes + c], actual};
      counts.right += given && actual, counts.actual += actual, counts.predicted += given;
    }
    precisions += average_precision(column), present += counts.actual > 0;
    right += counts.right, all += counts.actual + counts.predicted;
  }
  return {precisions / std::max(present, 1.0), 2 * right / std::max(all, 1.0)};
}

}  // namespace

ClassCounts::ClassCounts(const Confusion& confusion, std::size_t which)
    : right(confusion[which][which]), actual(std::reduce(confusion[which].begin(), confusion[which].end())) {
  for (const std::vector<Index>& row : confusion) predicted += row[which];
}

double Evaluation::metric(const std::string& name) const {
  return name == "loss"
             ? loss
             : std::ranges::find(metrics, name, [](const auto& entry) { return entry.first; })->second;
}

bool Evaluation::reaches(const Target& target) const {
  const bool falls = target.metric == "loss" || target.metric == "mae";
  return falls ? metric(target.metric) <= target.value : metric(target.metric) >= target.value;
}

void give_blank_truth(Samples& samples, const Model& model) {
  samples.labels.assign(model.classifies() ? samples.count : 0, 0);
  samples.target_size = model.graph.target_size();
  samples.targets.assign(samples.is_streamed() ? 0 : samples.count * samples.target_size, 0);
}

Evaluation evaluate(Replicas& replicas, const Samples& samples, bool keep_outputs) {
  const Model& model = replicas.model();
  const Index kept = keep_outputs || model.tags() ? model.outputs() : 0;
  require_host_memory(1.0 * samples.count * bytes_of<float>((model.tags() ? 2 : 1) * kept + 4),
                      "scoring " + counted(samples.count, "sample"));
  Evaluation result{.samples = samples.count,
                    .predicted = std::vector<std::int32_t>(model.classifies() ? samples.count : 0),
                    .outputs = std::vector<float>(samples.count * kept)};
  std::vector<std::array<float, 4>> scores(samples.count);  // The loss, two metrics, and the first output.
  const auto* masks = std::get_if<SegmentationLoss>(&model.graph.layers().back().operation);
  const Index mask_classes = masks ? masks->input.channels : 0;
  require_host_memory(2.0 * mask_classes * bytes_of<Index>(mask_classes),
                      "scoring " + counted(mask_classes, "class"));
  std::vector<std::atomic<Index>> pixels(mask_classes * mask_classes);
  std::vector<float> tags(model.tags() ? samples.count * kept : 0);
  const Range own = replicas.score(samples, [&](Index n, Values output, Values target, float loss) {
    std::copy_n(output.begin(), kept, result.outputs.begin() + n * kept);
    if (model.classifies()) {
      result.predicted[n] = static_cast<std::int32_t>(std::ranges::max_element(output) - output.begin());
      const Index rank = rank_of(output, samples.labels[n]);
      scores[n] = {loss, rank < 1 ? 1.0F : 0.0F, rank < 5 ? 1.0F : 0.0F, output.front()};
    } else if (masks) {
      tally_pixels(*masks, output, target, pixels);
      scores[n] = {loss, 0, 0, output.front()};
    } else if (model.tags()) {
      std::ranges::copy(target, tags.begin() + n * kept);
      scores[n] = {loss, 0, 0, output.front()};
    } else {
      scores[n] = {loss, static_cast<float>(mean_distance(output, target)),
                   static_cast<float>(correlation(output, target)), output.front()};
    }
  });
  cluster::complete(scores, own);
  if (model.classifies()) cluster::complete(result.predicted, own);
  if (kept > 0) cluster::complete(result.outputs, {own.begin * kept, own.end * kept});
  const auto mean = [&](Index which) {
    double sum = 0;
    for (const auto& score : scores) sum += score[which];
    return sum / samples.count;
  };
  result.ignores_input = samples.count > 1 && std::ranges::all_of(scores, [&](const auto& score) {
                           return score[3] == scores[0][3];
                         });
  result.loss = mean(0);
  if (!std::isfinite(result.loss)) {
    throw Error("the network's output is not finite: its weights have diverged; train with a lower --lr");
  }
  std::array figures{mean(1), mean(2)};
  if (masks) {
    const std::vector<Index> own_counts(pixels.begin(), pixels.end());
    const auto all =
        cluster::values_in<Index>(cluster::gather_on_all(cluster::bytes_in(std::span(own_counts))));
    result.pixels.assign(mask_classes, std::vector<Index>(mask_classes));
    for (Index i = 0; i < std::ssize(all); ++i)
      result.pixels[i / mask_classes % mask_classes][i % mask_classes] += all[i];
    figures = mask_metrics(result.pixels);
  }
  if (model.tags()) {
    cluster::complete(tags, {own.begin * kept, own.end * kept});
    figures = tag_metrics(tags, kept, result);
  }
  for (const std::string& name : metric_names(model.graph))
    result.metrics.emplace_back(name, figures.at(result.metrics.size()));
  return result;
}

}  // namespace pragmanet
