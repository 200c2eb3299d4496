#include "data/images/image_files.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "core/checksum.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/plug_in.hpp"
#include "core/text.hpp"
#include "data/discovery/image_finder.hpp"
#include "data/scale.hpp"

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

/// A camera's raw file is a TIFF, and would pass for its own thumbnail.
std::string bytes_in(const std::string& path) {
  if (is_undecodable_picture(path))
    throw Error("{} is in a format that can't be decoded, unlike JPEG or PNG", path);
  return read_file(path, limits::kPictureFile);
}

struct Picture : Decoded {
  Picture(std::string_view file, const PictureForm& form, const std::string& place)
      : pixels(form.shape.size()) {
    static_cast<Decoded&>(*this) = codec().decode(file, form, pixels.data());
    if (!fault.empty()) throw Error("{} {}", place, fault);
  }
  Picture(const std::string& path, const PictureForm& form) : Picture(bytes_in(path), form, path) {}

  void store(float gain, Element element, std::uint8_t* values) {
    for (float& value : pixels) value *= gain;
    if (element == Element::float32) {
      std::memcpy(values, pixels.data(), bytes_of<float>(std::ssize(pixels)));
    } else {
      std::ranges::transform(pixels, values, [](float value) {
        return static_cast<std::uint8_t>(std::clamp(value + 0.5F, 0.0F, 255.0F));
      });
    }
  }

  std::vector<float> pixels;
};

/// What decoding one file showed.
struct Look {
  bool is_bad() const { return white == 0; }

  bool resized = false;
  float white = 0, peak = 0;
  std::uint32_t checksum = 0;  ///< Of its values as bytes.
};

/// `bytes` gets the values of every file, unless it is null.
std::vector<Look> look_at(const std::vector<LabelledFile>& files, const PictureForm& form, const Ranks& ranks,
                          std::uint8_t* bytes) {
  std::vector<Look> looks(files.size());
  const Range mine = ranks.share_of(std::ssize(files));
#pragma omp parallel for schedule(dynamic, 16)
  for (Index n = mine.begin; n < mine.end; ++n) {
    try {
      Picture picture(files[n].path.native(), form);
      std::vector<std::uint8_t> own(bytes ? 0 : form.shape.size());
      const std::span values(bytes ? bytes + n * form.shape.size() : own.data(), form.shape.size());
      picture.store(1, Element::uint8, values.data());
      looks[n] = {picture.resized, static_cast<float>(picture.white),
                  picture.white == 255 ? 255 : std::ranges::max(picture.pixels), checksum(values)};
    } catch (const std::exception&) {
      looks[n] = {};
    }
  }
  ranks.complete(looks);
  return looks;
}

std::string fault_of(const Path& path, const PictureForm& form) {
  try {
    std::ignore = Picture(path.native(), form);
  } catch (const std::exception& error) {
    return error.what();
  }
  return path.string() + " could not be read at first";
}

/// Files of several depths are brought to the range of the commonest.
struct Depths {
  explicit Depths(const std::vector<Look>& looks) {
    std::map<float, std::vector<float>> peaks;
    for (const Look& look : looks) peaks[look.white].push_back(look.peak);
    for (auto& [white, all] : peaks) {
      const auto bright = all.begin() + std::ssize(all) * 9 / 10;
      std::ranges::nth_element(all, bright);
      gains[white] = static_cast<float>(white == 1 && *bright < 2 ? 1 : 1 / white_for(*bright));
      if (commonest == 0 || all.size() > peaks[commonest].size()) commonest = white;
    }
    const float unit = gains[commonest];
    for (auto& entry : gains) entry.second /= unit;
  }

  float commonest = 0;
  std::map<float, float> gains;  ///< By a format's white.
};

Samples::Reader reader_of(const std::vector<LabelledFile>& files, const PictureForm& form,
                          const Depths& depths, Element element) {
  const auto paths = std::make_shared<std::vector<std::string>>();  // A Path would be several times as large.
  for (const LabelledFile& file : files) paths->push_back(file.path.native());
  return [paths, form, element, gains = depths.gains](Index sample, std::uint8_t* values, float*) {
    Picture picture((*paths)[sample], form);
    const auto gain = gains.find(static_cast<float>(picture.white));
    if (gain == gains.end()) throw Error("{} has changed since the run began", (*paths)[sample]);
    picture.store(gain->second, element, values);
  };
}

}  // namespace

PictureForm picture_form(const DataRequest& request, const std::string& place) {
  require_no_tokens(request.vocabulary, place);
  codec();
  return {request.picture, request.shape, request.resizing, request.scale.kind == Scale::Kind::by_type};
}

double white_of(std::string_view file, const PictureForm& form, const std::string& place) {
  return Picture(file, form, place).white;
}

void decode_picture(std::string_view file, const PictureForm& form, double white, const std::string& place,
                    std::uint8_t* values) {
  Picture picture(file, form, place);
  picture.store(static_cast<float>(white / picture.white), white == 255 ? Element::uint8 : Element::float32,
                values);
}

void decode_mask(const Path& path, const Shape& shape, float* classes) {
  std::ranges::copy(Picture(path.native(), {.shape = shape, .middle = shape, .is_mask = true}).pixels,
                    classes);
}

void write_mask(const Shape& shape, const std::vector<std::uint8_t>& classes, const Path& picture,
                const PictureForm& form, const Path& png) {
  PictureForm unshrunk = form;
  unshrunk.resizing.filter = Resizing::Filter::bilinear;
  const Picture whole(picture.native(), unshrunk);
  std::vector<std::uint8_t> mask;
  for (Index row = 0; row < whole.height; ++row) {
    const Index first = nearest_pixel(row, shape.height, whole.height) * shape.width;
    for (Index column = 0; column < whole.width; ++column)
      mask.push_back(classes[first + nearest_pixel(column, shape.width, whole.width)]);
  }
  replace_file(png, codec().encode_png({1, whole.height, whole.width}, mask.data()));
}

Samples ImageLoader::load(std::vector<LabelledFile>& files, bool resident) {
  const Path folder = folder_of(files.front().path);
  Samples images = resident ? allocate_samples(form_.shape, Element::uint8, std::ssize(files), 0, folder)
                            : Samples{form_.shape, Element::uint8, std::ssize(files), 0, {}, folder};
  std::vector<Look> looks =
      look_at(files, form_, resident ? Ranks{} : ranks_, resident ? images.values.data() : nullptr);
  std::vector<Index> kept;
  for (Index n = 0; n < images.count; ++n) {
    images.labels.push_back(files[n].label);
    if (!resident) images.checksums.push_back({looks[n].checksum});
    if (looks[n].resized && resized_++ == 0) first_resized_ = files[n].path;
    if (looks[n].is_bad() && skipped_++ == 0) first_fault_ = fault_of(files[n].path, form_);
    if (looks[n].is_bad() && !skip_bad_images_)
      throw Error("{}; replace it, or give --skip-bad-images", first_fault_);
    if (looks[n].is_bad()) continue;
    std::swap(files[kept.size()], files[n]);
    kept.push_back(n);
  }
  if (kept.empty()) throw Error("no picture could be decoded: {}", first_fault_);
  files.resize(kept.size());
  std::erase_if(looks, std::mem_fn(&Look::is_bad));
  if (!resident) images.open = [] { return Samples::Reader(); };  // So that only their outline is kept.
  keep_only(images, kept);

  const Depths depths(looks);
  images.white = depths.commonest;
  const bool all_bytes = depths.gains.size() == 1 && images.white == 255;
  if (all_bytes && resident) return images;
  if (depths.gains.size() > 1)
    notice(fmt::format(
        "{} and those beside it have pictures of several depths, which are brought to the commonest",
        folder.string()));
  if (!all_bytes) images.checksums.clear(), images.values = std::vector<std::uint8_t>();
  images.element = images.white == 255 ? Element::uint8 : Element::float32;
  images.open = [read = reader_of(files, form_, depths, images.element)] { return read; };
  return images;
}

void ImageLoader::report() const {
  if (resized_ > 0) {
    notice(fmt::format("resized {} to {} x {}, such as {}", counted(resized_, "image"), form_.shape.height,
                       form_.shape.width, first_resized_.string()));
  }
  if (skipped_ > 0)
    notice(fmt::format("skipped {}; the first: {}", counted(skipped_, "bad image"), first_fault_));
}

void write_sample_sheet(const Samples& images, Index classes, const Path& png) {
  constexpr Index kPerClass = 10, kMostClasses = 100;
  constexpr std::uint8_t kGrey = 128;
  if (images.labels.empty() || (images.shape.channels != 1 && images.shape.channels != 3) ||
      images.shape.depth > 1)
    throw Error("--samples shows only classes of images with 1 or 3 channels in one plane");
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
    for (Index i = 0; i < images.shape.size(); ++i) {
      const Index row = label * (height + 1) + i / (width * channels);
      const double value = value_at(image.data(), images.element, i) * 255 / images.scale;
      sheet.values[(row * shape.width + place * (width + 1)) * channels + i % (width * channels)] =
          static_cast<std::uint8_t>(std::clamp(value + 0.5, 0.0, 255.0));
    }
  }
  replace_file(png, codec().encode_png(shape, sheet.values.data()));
}

}  // namespace pragmanet
