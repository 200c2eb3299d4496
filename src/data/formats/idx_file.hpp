// One file in MNIST's IDX format: two zero bytes, a type, a rank, big-endian extents, and the elements.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <string>
#include "data/data_set.hpp"
#include "data/formats/input_file.hpp"

namespace pragmanet {

/// An array of bytes, plain or gzip whatever its name. Its header is checked against its size on opening.
class IdxFile {
 public:
  explicit IdxFile(Path path);

  const std::vector<Index>& extents() const { return extents_; }

  /// The next elements.
  void read(std::span<std::uint8_t> elements);

  /// Call when all elements have been read: verifies gzip's checksum, and that nothing follows.
  void finish();

 private:
  Index read_some(std::span<std::uint8_t> bytes) { return file_.read_some(bytes.data(), std::ssize(bytes)); }

  Path path_;
  InputFile file_;
  std::vector<Index> extents_;
  double promised_ = 1;  // Elements. Those of a damaged header can overflow any integer.
  Index delivered_ = 0;
};

/// A data set of four IDX files: images and labels, for training and for testing.
bool has_idx_files(const Path& folder);

DataSet load_idx(const Path& folder, const DataRequest& request);

/// So many images of one split, or DataRequest::kAll. Names the classes of `data` if it has none yet, and
/// `data` itself if it is a well-known set.
Samples load_idx_pair(const Path& images, const Path& labels, Index count, DataRequest request,
                      DataSet& data);

Shape idx_image_shape(const Path& images);

/// For messages. `split` is "train" or "t10k", and `content` is "images" or "labels".
std::string idx_names_tried(const std::string& split, const std::string& content);

}  // namespace pragmanet
