// Finding picture files, and turning them into a model's input.
#pragma once

#include <vector>

#include "data/data_set.hpp"

namespace pragmanet {

/// Walks folders in the order of names, and counts what it passes over.
class ImageFinder {
 public:
  /// The visible folders directly inside `folder`.
  std::vector<Path> folders_in(const Path& folder);

  /// The pictures in `folder`, at any depth.
  std::vector<Path> images_under(const Path& folder);

  /// One notice for all that was ignored, if anything was.
  void report() const;

 private:
  void collect(const Path& folder, std::vector<Path>& ancestors, std::vector<Path>& images);
  void ignore(const Path& path);

  Index ignored_ = 0;
  Path first_ignored_;
};

struct LabelledFile {
  Path path;
  std::int32_t label = 0;
};

/// Decodes on all threads, to one shape.
class ImageLoader {
 public:
  ImageLoader(const Shape& shape, bool skip_bad_images) : shape_(shape), skip_bad_images_(skip_bad_images) {}

  /// A file that can't be decoded is an error or, if so asked, is dropped from `files`.
  Images load(std::vector<LabelledFile>& files);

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
void write_sample_sheet(const Images& images, Index classes, const Path& png);

}  // namespace pragmanet
