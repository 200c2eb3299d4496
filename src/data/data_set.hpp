// Labelled images, held in memory as bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/shape.hpp"

namespace pragmanet {

struct Images {
  Shape shape;
  std::vector<std::uint8_t> pixels;  ///< [images][height][width][channels]
  std::vector<std::int32_t> labels;
  Path source;  ///< The file or folder really read.

  Index size() const { return std::ssize(labels); }

  /// On a device, with the labels and an order.
  Index bytes() const { return std::ssize(pixels) + 2 * bytes_of<std::int32_t>(size()); }
};

struct DataSet {
  std::string name;  ///< What and where it is: "pictures in MNIST".
  std::vector<std::string> class_names;
  Images train, test;
};

struct DataRequest {
  /// Of a split: every image, none, or a subset of so many in which every class has its share.
  static constexpr Index kAll = -1;

  std::optional<Path> root;  ///< By default MNIST, and failing that Debian's Fashion-MNIST.
  Shape shape;               ///< What the model takes.
  Index train = kAll;
  Index test = kAll;
  std::vector<std::string> class_names;  ///< A trained model's. If empty, the training images decide.
  Index outputs = 0;                     ///< If not 0, the classes that the model has room for.
  bool transpose = false;
  Index label_offset = 0;
  bool skip_bad_images = false;
};

/// Reads image folders or IDX files, whichever the root holds.
DataSet load_data(const DataRequest& request);

/// Noise with random labels.
Images generate_images(const Shape& shape, Index count, Index classes, std::uint64_t seed);

/// Room for `count` images, refused with its size if the host hasn't that much.
Images allocate_images(const Shape& shape, Index count);

}  // namespace pragmanet
