// Finding picture files, and turning them into a model's input.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/data_set.hpp"

namespace pragmanet {

/// By its extension.
bool is_picture(const Path& path);

/// The files in `folder`, and in folders down to `depth` below it, without hidden ones and clutter.
std::vector<Path> visible_files(const Path& folder, int depth);

/// Throws unless pictures can be brought to this shape.
void require_picture_shape(const Shape& shape);

/// From a file's bytes. `place` names it in an error.
void decode_picture(std::string_view file, const Shape& shape, const std::string& place,
                    std::uint8_t* pixels);

/// Walks folders in the order of names, and counts what it passes over.
class ImageFinder {
 public:
  /// The visible folders directly inside `folder`.
  std::vector<Path> folders_in(const Path& folder);

  /// The pictures in `folder`, at any depth.
  std::vector<Path> images_under(const Path& folder);

  bool saw_undecodable() const { return !undecodable_.empty(); }

  /// One notice for pictures in formats that we lack, and one for all else that was ignored.
  void report() const;

 private:
  void collect(const Path& folder, std::vector<Path>& ancestors, std::vector<Path>& images);
  void ignore(const Path& path);

  Index ignored_ = 0;
  Path first_ignored_;
  std::map<std::string, Index> undecodable_;  // Pictures, by their extension.
  Path first_undecodable_;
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
