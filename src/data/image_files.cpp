#include "data/image_files.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"
#include "data/captured_errors.hpp"
#include "data/codec/codec.hpp"

namespace pragmanet {
namespace {

constexpr Index kLargestFile = Index{1} << 30;

const ImageCodec& codec() {
  static const ImageCodec* const loaded = [] {
    void* plug_in = dlopen("libpragmanet_images.so", RTLD_LAZY);
    void* found = plug_in ? dlsym(plug_in, "pragmanet_image_codec") : nullptr;
    if (!found) {
      throw Error("pictures need OpenCV, and its plug-in did not load ({}); run 'make setup' and build again",
                  dlerror());
    }
    return static_cast<const ImageCodec*>(found);
  }();
  return *loaded;
}

/// What notebooks, archivers, desktops and file servers leave among a user's files.
bool is_clutter(const std::string& name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "__pycache__" || name == "@eaDir" ||
         name == "lost+found" || name == "$RECYCLE.BIN" || name == "System Volume Information";
}

bool is_picture(const Path& path) {
  constexpr std::array kExtensions{".jpg", ".jpeg", ".jpe", ".jfif", ".png",  ".bmp", ".pbm",
                                   ".pgm", ".ppm",  ".pnm", ".tif",  ".tiff", ".webp"};
  return std::ranges::count(kExtensions, lower_case(path.extension())) > 0;
}

/// libjpeg fills in what it couldn't read, and says so in these words. Its other warnings are harmless.
bool reports_lost_pixels(const std::string& complaints) {
  constexpr std::array kSigns{"remature end of", "bad Huffman code", "bad arithmetic code", "instead of RST"};
  return std::ranges::any_of(kSigns,
                             [&](const char* sign) { return complaints.find(sign) != std::string::npos; });
}

std::vector<std::filesystem::directory_entry> sorted_entries(const Path& folder) {
  std::error_code error;
  std::vector<std::filesystem::directory_entry> entries(std::filesystem::directory_iterator(folder, error),
                                                        {});
  if (error) throw Error("cannot read the folder {}: {}", folder.string(), error.message());
  std::ranges::sort(entries, {},
                    [](const auto& entry) -> const std::string& { return entry.path().native(); });
  return entries;
}

}  // namespace

std::vector<Path> ImageFinder::folders_in(const Path& folder) {
  std::vector<Path> folders;
  for (const auto& entry : sorted_entries(folder)) {
    if (!is_clutter(entry.path().filename()) && entry.is_directory()) {
      folders.push_back(entry.path());
    } else {
      ignore(entry.path());
    }
  }
  return folders;
}

std::vector<Path> ImageFinder::images_under(const Path& folder) {
  std::vector<Path> ancestors, images;
  collect(folder, ancestors, images);
  return images;
}

void ImageFinder::collect(const Path& folder, std::vector<Path>& ancestors, std::vector<Path>& images) {
  const Path real = std::filesystem::canonical(folder);
  const auto lies_inside = [&](const Path& ancestor) {
    return std::ranges::mismatch(real, ancestor).in1 == real.end();
  };
  if (std::ranges::any_of(ancestors, lies_inside)) return ignore(folder);  // A link that leads back up.
  ancestors.push_back(real);
  for (const auto& entry : sorted_entries(folder)) {
    const bool visible = !is_clutter(entry.path().filename());
    if (std::error_code broken_link; visible && entry.is_directory(broken_link)) {
      collect(entry.path(), ancestors, images);
    } else if (visible && is_picture(entry.path())) {
      images.push_back(entry.path());
    } else {
      ignore(entry.path());
    }
  }
  ancestors.pop_back();
}

void ImageFinder::ignore(const Path& path) {
  if (ignored_++ == 0) first_ignored_ = path;
}

void ImageFinder::report() const {
  if (ignored_ == 0) return;
  notice(fmt::format("ignored {} (hidden, not a picture, or in no class's folder), such as {}",
                     counted(ignored_, "file"), first_ignored_.string()));
}

Images ImageLoader::load(std::vector<LabelledFile>& files) {
  if (shape_.channels != 1 && shape_.channels != 3) {
    throw Error("pictures give 1 or 3 channels, but the model takes {}; use IDX files", shape_.channels);
  }
  const ImageCodec& decoder = codec();
  const Index count = std::ssize(files), size = shape_.size();
  Images images = allocate_images(shape_, count);
  std::vector<std::string> faults(count);
  std::vector<std::uint8_t> resized(count);
  const auto decode = [&](Index n) {
    try {
      const Decoded result =
          decoder.decode(read_file(files[n].path, kLargestFile), shape_, &images.pixels[n * size]);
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
      std::copy_n(&images.pixels[n * size], size, &images.pixels[kept * size]);
      files[kept] = std::move(files[n]);
    }
    images.labels[kept] = files[kept].label;
    ++kept;
  }
  if (kept == 0) throw Error("no picture could be decoded: {}", first_fault_);
  files.resize(kept);
  images.labels.resize(kept);
  images.pixels.resize(kept * size);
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

void write_sample_sheet(const Images& images, Index classes, const Path& png) {
  constexpr Index kPerClass = 10, kMostClasses = 100;
  constexpr std::uint8_t kGrey = 128;
  const auto [channels, height, width] = images.shape;
  const Shape shape{channels, std::min(classes, kMostClasses) * (height + 1), kPerClass * (width + 1)};
  Images sheet = allocate_images(shape, 1);
  std::ranges::fill(sheet.pixels, kGrey);
  std::vector<Index> shown(classes);
  for (Index n = 0; n < images.size(); ++n) {
    const Index label = images.labels[n], place = shown[label]++;
    if (label >= kMostClasses || place >= kPerClass) continue;
    for (Index row = 0; row < height; ++row) {
      std::copy_n(
          &images.pixels[(n * height + row) * width * channels], width * channels,
          &sheet.pixels[((label * (height + 1) + row) * shape.width + place * (width + 1)) * channels]);
    }
  }
  replace_file(png, codec().encode_png(shape, sheet.pixels.data()));
}

}  // namespace pragmanet
