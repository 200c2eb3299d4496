#include "data/image_files.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/plug_in.hpp"
#include "core/text.hpp"
#include "data/captured_errors.hpp"
#include "data/codec/codec.hpp"

namespace pragmanet {
namespace {

const ImageCodec& codec() {
  static const ImageCodec* const loaded = [] {
    const auto* found = from_plug_in<const ImageCodec>("libpragmanet_images.so", "pragmanet_image_codec");
    if (!found) {
      throw Error("pictures need OpenCV, and its plug-in did not load ({}); run 'make setup' and build again",
                  dlerror());
    }
    return found;
  }();
  return *loaded;
}

/// libjpeg fills in what it couldn't read, and says so in these words. Its other warnings are harmless.
bool reports_lost_pixels(const std::string& complaints) {
  constexpr std::array kSigns{"remature end of", "bad Huffman code", "bad arithmetic code", "instead of RST"};
  return std::ranges::any_of(kSigns,
                             [&](const char* sign) { return complaints.find(sign) != std::string::npos; });
}

}  // namespace

void require_picture_shape(const Shape& shape) {
  if ((shape.channels != 1 && shape.channels != 3) || shape.depth > 1) {
    throw Error("pictures give 1 or 3 channels in one plane, but the model takes {}", to_string(shape));
  }
  codec();
}

void decode_picture(std::string_view file, const Shape& shape, const std::string& place,
                    std::uint8_t* pixels) {
  if (const char* fault = codec().decode(file, shape, pixels).fault) throw Error("{} {}", place, fault);
}

Samples ImageLoader::stream(const std::vector<LabelledFile>& files) const {
  require_picture_shape(shape_);
  Samples samples{shape_, Element::uint8, std::ssize(files)};
  // A Path would be several times as large.
  const auto paths = std::make_shared<std::vector<std::pair<std::string, std::int32_t>>>();
  for (const LabelledFile& file : files) {
    paths->emplace_back(file.path.native(), file.label);
    samples.labels.push_back(file.label);
  }
  const auto read = [paths, shape = shape_, skip = skip_bad_images_,
                     told = std::make_shared<std::atomic<bool>>()](Index sample, std::uint8_t* pixels,
                                                                   float*) {
    for (Index i = 0;; ++i) {
      const auto& [path, label] = (*paths)[(sample + i) % paths->size()];
      try {
        if (label == (*paths)[sample].second)
          return decode_picture(read_file(path, limits::kPictureFile), shape, path, pixels);
      } catch (const Error& error) {
        if (!skip || i + 1 >= std::ssize(*paths))
          throw Error("{}; replace it{}", error.what(), skip ? "" : ", or give --skip-bad-images");
        if (!told->exchange(true))
          notice(fmt::format("{}; others of their class stand in for such pictures", error.what()));
      }
    }
  };
  samples.open = [read] { return Samples::Reader(read); };
  return samples;
}

Samples ImageLoader::load(std::vector<LabelledFile>& files) {
  require_picture_shape(shape_);
  const ImageCodec& decoder = codec();
  const Index count = std::ssize(files), size = shape_.size();
  Samples images = allocate_samples(shape_, Element::uint8, count, 0, files.front().path.parent_path());
  images.labels.resize(count);
  std::vector<std::string> faults(count);
  std::vector<std::uint8_t> resized(count);
  const auto decode = [&](Index n) {
    try {
      const Decoded result =
          decoder.decode(read_file(files[n].path, limits::kPictureFile), shape_, &images.values[n * size]);
      if (result.fault) throw Error("{} {}", files[n].path.string(), result.fault);
      resized[n] = result.resized;
    } catch (const std::exception& error) {
      faults[n] = error.what();
    }
  };
  {
    CapturedErrors complaints;
#pragma omp parallel for schedule(dynamic, 16)
    for (Index n = 0; n < count; ++n) decode(n);
    const bool some_are_damaged = reports_lost_pixels(complaints.take());
    for (Index n = 0; some_are_damaged && n < count; ++n) {  // One at a time, to learn which.
      decode(n);
      if (reports_lost_pixels(complaints.take()))
        faults[n] = files[n].path.string() + " is a JPEG with damaged data";
    }
  }

  Index kept = 0;
  for (Index n = 0; n < count; ++n) {
    if (!faults[n].empty()) {
      if (!skip_bad_images_) throw Error("{}; replace it, or give --skip-bad-images", faults[n]);
      if (skipped_++ == 0) first_fault_ = faults[n];
      continue;
    }
    if (resized[n] && resized_++ == 0) first_resized_ = files[n].path;
    if (kept != n) {
      std::copy_n(&images.values[n * size], size, &images.values[kept * size]);
      files[kept] = std::move(files[n]);
    }
    images.labels[kept] = files[kept].label;
    ++kept;
  }
  if (kept == 0) throw Error("no picture could be decoded: {}", first_fault_);
  files.resize(kept);
  images.count = kept;
  images.labels.resize(kept);
  images.values.resize(kept * size);
  return images;
}

void ImageLoader::report() const {
  if (resized_ > 0) {
    notice(fmt::format("resized {} to {} x {}, such as {}", counted(resized_, "image"), shape_.height,
                       shape_.width, first_resized_.string()));
  }
  if (skipped_ > 0)
    notice(fmt::format("skipped {}; the first: {}", counted(skipped_, "bad image"), first_fault_));
}

void write_sample_sheet(const Samples& images, Index classes, const Path& png) {
  constexpr Index kPerClass = 10, kMostClasses = 100;
  constexpr std::uint8_t kGrey = 128;
  require_picture_shape(images.shape);
  if (images.element != Element::uint8 || images.labels.empty())
    throw Error("--samples shows only classes of images that are stored as bytes");
  const Index channels = images.shape.channels, height = images.shape.height, width = images.shape.width;
  const Samples::Reader read = images.reader();
  std::vector<std::uint8_t> image(images.sample_bytes());
  const Shape shape{channels, std::min(classes, kMostClasses) * (height + 1), kPerClass * (width + 1)};
  Samples sheet = allocate_samples(shape, Element::uint8, 1, 0, png);
  std::ranges::fill(sheet.values, kGrey);
  std::vector<Index> shown(classes);
  for (Index n = 0; n < images.count; ++n) {
    const Index label = images.labels[n], place = shown[label]++;
    if (label >= kMostClasses || place >= kPerClass) continue;
    read(n, image.data(), nullptr);
    for (Index row = 0; row < height; ++row) {
      std::copy_n(
          &image[row * width * channels], width * channels,
          &sheet.values[((label * (height + 1) + row) * shape.width + place * (width + 1)) * channels]);
    }
  }
  replace_file(png, codec().encode_png(shape, sheet.values.data()));
}

}  // namespace pragmanet
