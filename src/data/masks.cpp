#include "data/masks.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "data/classes.hpp"
#include "data/discovery/image_finder.hpp"
#include "data/discovery/split_names.hpp"
#include "data/images/image_files.hpp"
#include "data/unicode/composed.hpp"

namespace pragmanet {
namespace {

struct Pair {
  Path picture, mask;
};

std::optional<Path> folder_named(const Path& parent, std::initializer_list<const char*> names) {
  for (const Path& folder : visible_folders(parent)) {
    if (has_word({lower_case(folder.filename())}, names)) return folder;
  }
  return std::nullopt;
}

/// A mask has its picture's name, with any extension, and perhaps "_mask" before that.
std::vector<Pair> pairs_in(const Path& folder, ImageFinder& finder) {
  const std::optional<Path> pictures = folder_named(folder, {"images", "image", "imgs"}),
                            masks = folder_named(folder, {"masks", "mask", "labels", "annotations"});
  if (!pictures || !masks) return {};
  const auto name_of = [](const Path& path, const Path& top) {
    return composed(path.lexically_relative(top).replace_extension());
  };
  std::map<std::string, Path> by_name;
  for (const Path& mask : finder.images_under(*masks)) {
    if (const auto [other, is_new] = by_name.emplace(name_of(mask, *masks), mask); !is_new)
      throw Error("{} and {} are masks of the same picture; remove one", other->second.string(),
                  mask.string());
  }
  std::vector<Pair> pairs;
  for (const Path& picture : finder.images_under(*pictures)) {
    const std::string name = name_of(picture, *pictures);
    const auto found = by_name.find(by_name.contains(name) ? name : name + "_mask");
    if (found == by_name.end())
      throw Error("{} has no mask of the same name in {}", picture.string(), masks->string());
    pairs.push_back({picture, found->second});
  }
  if (pairs.empty()) throw Error("found no pictures in {}", pictures->string());
  return pairs;
}

/// Moves out a tenth.
std::vector<Pair> held_out_of(std::vector<Pair>& pairs, std::uint64_t seed, const Path& root) {
  if (pairs.size() < 2)
    throw Error("{} has too few pictures to hold any out; add a test/ folder", root.string());
  const std::vector<std::int32_t> rank =
      Random(seed, Random::Purpose::hold_out).permutation(std::ssize(pairs));
  std::vector<Pair> held;
  const std::vector<Pair> all = std::exchange(pairs, {});
  for (std::size_t i = 0; i < all.size(); ++i)
    (rank[i] < std::max<Index>(std::ssize(all) / 10, 1) ? held : pairs).push_back(all[i]);
  return held;
}

/// They are left streamed.
Samples load_pairs(std::vector<Pair> pairs, Index count, ImageLoader& loader, const Shape& mask) {
  if (count == 0 || pairs.empty()) return {};
  std::vector<LabelledFile> files;
  for (const Index i :
       choose_subset(std::vector<std::int32_t>(pairs.size()), count, folder_of(pairs.front().picture)))
    files.push_back({pairs[i].picture, static_cast<std::int32_t>(i)});
  Samples samples = loader.load(files, false);
  samples.target_size = mask.size();
  samples.checksums.clear();
  const auto masks = std::make_shared<std::vector<std::string>>();
  for (const LabelledFile& file : files) masks->push_back(pairs[file.label].mask);
  samples.open = [masks, mask, open = samples.open] {
    return [masks, mask, read = open()](Index n, std::uint8_t* values, float* targets) {
      read(n, values, nullptr);
      decode_mask((*masks)[n], mask, targets);
    };
  };
  return samples;
}

Index largest_class(const Samples& samples, const DataRequest& request) {
  const Index bound = request.outputs > 0 ? request.outputs : limits::kExtent;
  std::vector<Index> largest(samples.count);
  on_all_threads({0, samples.count}, [&](Range own) {
    const Samples::Reader read = samples.reader();
    std::vector<std::uint8_t> values(samples.sample_bytes());
    std::vector<float> mask(samples.target_size);
    for (Index n = own.begin; n < own.end; ++n) {
      read(n, values.data(), mask.data());
      for (const float label : mask) {
        if (label == static_cast<float>(request.ignored)) continue;
        if (!(label >= 0 && label < bound) || label != std::floor(label)) {
          throw Error(
              "mask {} of {} has the label {}, but a class is a whole number below {}, and {} is ignored", n,
              samples.source.string(), label, bound, request.ignored);
        }
        largest[n] = std::max(largest[n], static_cast<Index>(label));
      }
    }
  });
  return std::ranges::max(largest);
}

}  // namespace

std::optional<DataSet> load_masked_pictures(const Path& root, const DataRequest& request) {
  ImageFinder finder;
  BySplit<std::vector<Pair>> pairs{pairs_in(root, finder)};
  for (const Path& folder : pairs.train.empty() ? visible_folders(root) : std::vector<Path>{}) {
    const std::vector<SplitName> splits = splits_in(words_in(folder.filename()));
    if (splits.size() == 1)
      std::ranges::move(pairs_in(folder, finder), std::back_inserter(pairs[splits.front()]));
  }
  if (pairs.test.empty()) std::swap(pairs.test, pairs.validation);
  if (pairs.train.empty() && pairs.test.empty()) return std::nullopt;
  if (pairs.train.empty() && request.train != 0)
    throw Error("{} has pictures for testing, but no train/ folder", root.string());
  if (pairs.test.empty() && request.test != 0) {
    pairs.test = held_out_of(pairs.train, request.seed, root);
    notice(fmt::format("there is no test/ folder, so a tenth of {} is held out for testing", root.string()));
  }
  ImageLoader loader(request, root.string());
  DataSet data{"pictures and masks in " + root.string()};
  data.test = load_pairs(pairs.test, request.test, loader, request.mask);
  data.validation =
      load_pairs(pairs.validation, request.wants_validation() ? DataRequest::kAll : 0, loader, request.mask);
  data.train = load_pairs(pairs.train, request.train, loader, request.mask);
  finder.report();
  loader.report();
  return data;
}

void count_mask_classes(DataSet& data, const DataRequest& request) {
  Index largest = 0;
  for (const Samples* samples : {&data.train, &data.validation, &data.test}) {
    if (samples->count > 0 && request.root != "synthetic")
      largest = std::max(largest, largest_class(*samples, request));
  }
  if (largest == 0 && request.root != "synthetic" && request.train != 0) {
    throw Error(
        "the masks of {} have only the class 0, and the ignored label {}; if that marks the objects, make it "
        "1",
        data.train.source.string(), request.ignored);
  }
  data.class_names = numbered_classes(request.outputs > 0 ? request.outputs : largest + 1);
}

}  // namespace pragmanet
