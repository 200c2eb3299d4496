// Picture files into a model's input, and back.
#pragma once

#include <string>
#include <vector>

#include "data/data_set.hpp"
#include "data/images/codec/codec.hpp"

namespace pragmanet {

/// Throws if the model takes no pictures, or there is no codec.
PictureForm picture_form(const DataRequest& request, const std::string& place);

// From a file's bytes. `place` names it in an error.

double white_of(std::string_view file, const PictureForm& form, const std::string& place);

/// On the scale of `white`: as bytes if that is 255, and otherwise as floats.
void decode_picture(std::string_view file, const PictureForm& form, double white, const std::string& place,
                    std::uint8_t* values);

/// The classes of a mask's pixels, at this size.
void decode_mask(const Path& path, const Shape& shape, float* classes);

/// Saves classes as a grey PNG of the picture's own size.
void write_mask(const Shape& shape, const std::vector<std::uint8_t>& classes, const Path& picture,
                const PictureForm& form, const Path& png);

struct LabelledFile {
  Path path;
  std::int32_t label = 0;
};

/// Decodes on all threads, to one shape.
class ImageLoader {
 public:
  ImageLoader(const DataRequest& request, const std::string& place)
      : form_(picture_form(request, place)),
        skip_bad_images_(request.skip_bad_images),
        ranks_(request.ranks) {}

  /// Every file is decoded now, even if the samples aren't `resident`. One that can't be is an error or, if
  /// so asked, is dropped from `files`. Pictures of more than 8 bits are left streamed.
  Samples load(std::vector<LabelledFile>& files, bool resident);

  /// One notice for all that was resized, and one for all that was skipped.
  void report() const;

 private:
  PictureForm form_;
  bool skip_bad_images_;
  Ranks ranks_;
  Index resized_ = 0, skipped_ = 0;
  Path first_resized_;
  std::string first_fault_;
};

/// Writes the first images of each class, a row for a class, as the model will see them.
void write_sample_sheet(const Samples& images, Index classes, const Path& png);

}  // namespace pragmanet
