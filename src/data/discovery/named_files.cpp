#include "data/discovery/named_files.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "data/discovery/packed.hpp"
#include "data/formats/idx_file.hpp"

namespace pragmanet {
namespace {

void take_part(Samples& samples, const NamedSplit& split, std::uint64_t seed) {
  Index count = static_cast<Index>(samples.count * split.share + 1e-9);
  if (split.most > 0) count = std::min(count, split.most);
  if (count == 0) {
    throw Error("a share of {} leaves nothing of the {} in {}", split.share, counted(samples.count, "sample"),
                split.samples.string());
  }
  const std::vector<std::int32_t> order =
      split.at_random ? Random(seed, Random::Purpose::hold_out).permutation(samples.count)
                      : file_order(samples.count);
  std::vector<Index> chosen(order.begin(), order.begin() + count);
  std::ranges::sort(chosen);
  keep_only(samples, chosen);
}

}  // namespace

Shape sample_shape(const NamedSplit& split) {
  return split.table ? Shape{table_inputs(split.samples, *split.table)} : idx_image_shape(split.samples);
}

DataSet load_named(const NamedFiles& files, DataRequest request) {
  DataSet data{
      fmt::format("{} in {}", files.train.table ? "tables" : "IDX files", folder_of(files.train.samples)),
      request.class_names};
  const auto load = [&](const NamedSplit& split) {
    request.table = split.table;
    Samples samples = split.table
                          ? with_classes(read_table({split.samples}, request), request, data)
                          : load_idx_pair(split.samples, split.labels, DataRequest::kAll, request, data);
    take_part(samples, split, request.seed + 2);  // The two before it choose what is held out.
    return samples;
  };
  data.train = load(files.train);
  data.test = files.test ? load(*files.test) : split_off(data.train, 0.1, request.seed);
  if (!files.test) announce_hold_out("there is no test set", files.train.samples);
  return data;
}

std::string folder_of(const Path& file) { return file.has_parent_path() ? file.parent_path().string() : "."; }

}  // namespace pragmanet
