#include <tiffio.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>

#include "core/half.hpp"
#include "core/limits.hpp"
#include "data/images/codec/page.hpp"

namespace pragmanet {
namespace {

/// A file in memory, as libtiff reads one.
struct Cursor {
  std::string_view file;
  toff_t at = 0;

  static tmsize_t read(thandle_t handle, void* bytes, tmsize_t count) {
    Cursor& self = *static_cast<Cursor*>(handle);
    const std::size_t length =
        self.at < self.file.size() ? self.file.copy(static_cast<char*>(bytes), count, self.at) : 0;
    self.at += length;
    return static_cast<tmsize_t>(length);
  }
  static toff_t size(thandle_t handle) { return static_cast<Cursor*>(handle)->file.size(); }
  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    Cursor& self = *static_cast<Cursor*>(handle);
    return self.at = offset + (whence == SEEK_CUR ? self.at : whence == SEEK_END ? self.file.size() : 0);
  }
};

template <class T>
T tag(TIFF* tiff, ttag_t name, T otherwise = 0) {
  TIFFGetFieldDefaulted(tiff, name, &otherwise);
  return otherwise;
}

/// What the current directory says of its page.
struct Directory {
  explicit Directory(TIFF* tiff) : tiff(tiff) {
    std::uint16_t extras = 0, *kinds = nullptr;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    if (extras == 1 && channels > 1) last_channel = kinds[0];
  }

  /// Whether its samples are the values themselves.
  bool is_plain() const { return colours <= PHOTOMETRIC_RGB && (bits >= 8 || channels == 1); }

  double white() const {
    return format == SAMPLEFORMAT_IEEEFP ? 1 : std::exp2(format == SAMPLEFORMAT_INT ? bits - 1 : bits) - 1;
  }

  /// libtiff has put whole bytes into the host's order. Other widths are packed, high bit first.
  float sample(const std::uint8_t* row, Index i) const {
    std::uint64_t word = 0;
    if (bits % 8 == 0) std::memcpy(&word, row + i * bits / 8, bits / 8);
    for (Index bit = i * bits; bits % 8 != 0 && bit < (i + 1) * bits; ++bit)
      word = word << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    if (format == SAMPLEFORMAT_IEEEFP) {
      return bits == 64   ? static_cast<float>(std::bit_cast<double>(word))
             : bits == 32 ? std::bit_cast<float>(static_cast<std::uint32_t>(word))
                          : from_half(word);
    }
    const int unused = 64 - bits;
    return format == SAMPLEFORMAT_INT
               ? static_cast<float>(static_cast<std::int64_t>(word << unused) >> unused)
               : static_cast<float>(word);
  }

  TIFF* tiff;
  Index width = tag<std::uint32_t>(tiff, TIFFTAG_IMAGEWIDTH),
        height = tag<std::uint32_t>(tiff, TIFFTAG_IMAGELENGTH);
  int channels = tag<std::uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL),
      bits = tag<std::uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE),
      format = tag<std::uint16_t>(tiff, TIFFTAG_SAMPLEFORMAT),
      colours = tag<std::uint16_t>(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK),
      orientation = tag<std::uint16_t>(tiff, TIFFTAG_ORIENTATION), last_channel = EXTRASAMPLE_UNSPECIFIED;
};

/// A strip is a tile as wide as the page. A channel may have tiles of its own.
std::vector<cv::Mat> read_channels(const Directory& page) {
  TIFF* const tiff = page.tiff;
  const bool tiled = TIFFIsTiled(tiff) != 0,
             apart = tag<std::uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const Index tile_width = tiled ? tag<std::uint32_t>(tiff, TIFFTAG_TILEWIDTH) : page.width,
              tile_height = tag<std::uint32_t>(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP),
              together = apart ? 1 : page.channels,
              row_bytes = ceil_div(tile_width * together * page.bits, 8),
              size = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
  if (size <= 0 || size > limits::kPictureFile || tile_width == 0 || tile_height == 0)
    throw PictureFault(kUnreadable);
  std::vector<cv::Mat> channels(page.channels);
  for (cv::Mat& channel : channels)
    channel.create(static_cast<int>(page.height), static_cast<int>(page.width), CV_32F);
  std::vector<std::uint8_t> tile(size);
  const auto read = [&](Index first, Index top, Index left) {
    const Index rows = std::min(tile_height, page.height - top),
                columns = std::min(tile_width, page.width - left);
    const tmsize_t length =
        tiled ? TIFFReadTile(tiff, tile.data(), left, top, 0, first)
              : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, first), tile.data(), size);
    if (length < rows * row_bytes) throw PictureFault(kUnreadable);
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < columns * together; ++i)
        channels[first + i % together].ptr<float>(static_cast<int>(top + row))[left + i / together] =
            page.sample(&tile[row * row_bytes], i);
    }
  };
  for (Index first = 0; first < page.channels; first += together) {
    for (Index top = 0; top < page.height; top += tile_height) {
      for (Index left = 0; left < page.width; left += tile_width) read(first, top, left);
    }
  }
  return channels;
}

Page read_plain(const Directory& directory) {
  const bool floats = directory.format == SAMPLEFORMAT_IEEEFP;
  if (directory.bits < 1 || directory.bits > 64 || directory.format > SAMPLEFORMAT_IEEEFP ||
      (floats && directory.bits % 16 != 0))
    throw PictureFault("is a TIFF whose samples are neither whole numbers nor floats");
  std::vector<cv::Mat> channels = read_channels(directory);
  Page page{.white = directory.white(),
            .orientation = directory.orientation,
            .premultiplied = directory.last_channel == EXTRASAMPLE_ASSOCALPHA};
  if (directory.last_channel != EXTRASAMPLE_UNSPECIFIED) page.alpha = channels.back(), channels.pop_back();
  if (directory.colours == PHOTOMETRIC_MINISWHITE) channels.front() = page.white - channels.front();
  cv::merge(channels, page.pixels);
  if (directory.bits < 8) page.pixels.convertTo(page.pixels, CV_8U, 255 / page.white), page.white = 255;
  return page;
}

/// A palette, CMYK and the like, which libtiff turns into bytes of red, green, blue and alpha.
Page read_converted(const Directory& directory) {
  cv::Mat all(static_cast<int>(directory.height), static_cast<int>(directory.width), CV_8UC4);
  // Told the file's own orientation, it flips nothing.
  if (TIFFReadRGBAImageOriented(directory.tiff, all.cols, all.rows, all.ptr<std::uint32_t>(),
                                directory.orientation, 1) == 0)
    throw PictureFault(kUnreadable);
  std::vector<cv::Mat> channels;
  cv::split(all, channels);
  Page page{.alpha = channels.back(), .orientation = directory.orientation, .premultiplied = true};
  cv::merge(channels.data(), 3, page.pixels);
  return page;
}

}  // namespace

std::vector<Page> read_tiff(std::string_view file) {
  [[maybe_unused]] static const auto silenced =
      std::pair(TIFFSetErrorHandler(nullptr), TIFFSetWarningHandler(nullptr));
  Cursor cursor{file};
  const std::unique_ptr<TIFF, void (*)(TIFF*)> tiff(
      TIFFClientOpen(
          "picture", "rm", &cursor, Cursor::read, Cursor::read, Cursor::seek, [](thandle_t) { return 0; },
          Cursor::size, nullptr, nullptr),
      TIFFClose);
  if (!tiff) throw PictureFault(kUnreadable);
  std::vector<Page> pages;
  for (double pixels = 0;;) {
    const Directory directory(tiff.get());
    if (pages.empty() || (tag<std::uint32_t>(tiff.get(), TIFFTAG_SUBFILETYPE) &
                          (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0) {
      pixels += 1.0 * directory.width * directory.height * std::max(directory.channels / 3, 1);
      require_few_pixels(pixels);
      if (directory.channels < 1 || directory.channels > CV_CN_MAX) throw PictureFault(kUnreadable);
      pages.push_back(directory.is_plain() ? read_plain(directory) : read_converted(directory));
    }
    if (TIFFLastDirectory(tiff.get()) != 0) return pages;
    if (TIFFReadDirectory(tiff.get()) == 0) throw PictureFault(kUnreadable);
  }
}

}  // namespace pragmanet
