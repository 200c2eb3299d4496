// Picture files into a model's input, and back.
#pragma once

#include <string>
#include <vector>

#include "data/data_set.hpp"

namespace pragmanet {

/// Throws unless pictures can be brought to this shape.
void require_picture_shape(const Shape& shape);

/// From a file's bytes. `place` names it in an error.
void decode_picture(std::string_view file, const Shape& shape, const std::string& place,
                    std::uint8_t* pixels);

struct LabelledFile {
  Path path;
  std::int32_t label = 0;
};

/// Decodes on all threads, to one shape.
class ImageLoader {
 public:
  ImageLoader(const Shape& shape, bool skip_bad_images) : shape_(shape), skip_bad_images_(skip_bad_images) {}

  /// A file that can't be decoded is an error or, if so asked, is dropped from `files`.
  Samples load(std::vector<LabelledFile>& files);

  /// Decodes nothing yet. Where bad files are to be skipped, the next good one of the same class stands in.
  Samples stream(const std::vector<LabelledFile>& files) const;

  /// One notice for all that was resized, and one for all that was skipped.
  void report() const;

 private:
  Shape shape_;
  bool skip_bad_images_;
  Index resized_ = 0, skipped_ = 0;
  Path first_resized_;
  std::string first_fault_;
};

/// Writes the first images of each class, a row for a class, as the model will see them.
void write_sample_sheet(const Samples& images, Index classes, const Path& png);

}  // namespace pragmanet
