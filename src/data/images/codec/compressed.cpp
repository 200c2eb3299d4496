// JPEG, PNG and WebP. The first two libraries report a fault by a long jump, over frames that own nothing.
#include <libexif/exif-data.h>
#include <png.h>
#include <webp/demux.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <memory>
#include <span>

#include "data/images/codec/page.hpp"

// It needs <cstdio> first.
#include <jpeglib.h>
// And this needs that.
#include <jerror.h>

namespace pragmanet {
namespace {

using namespace std::string_view_literals;

const std::uint8_t* bytes_in(std::string_view file) {
  return reinterpret_cast<const std::uint8_t*>(file.data());
}

/// libexif wants the signature that a JPEG has, and that the others may lack.
int orientation_in(std::string_view exif) {
  constexpr std::string_view kSignature = "Exif\0\0"sv;
  const std::string whole = std::string(exif.starts_with(kSignature) ? "" : kSignature) += exif;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(bytes_in(whole), whole.size()), exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  return entry && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(data.get())) : 1;
}

struct JpegReader : jpeg_decompress_struct {
  JpegReader() : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = [](j_common_ptr self) { fail(self, kUnreadable); };
    // libjpeg fills in what it couldn't read, with one of these warnings. Its others are harmless.
    errors.emit_message = [](j_common_ptr self, int) {
      const int code = self->err->msg_code;
      if (code == JWRN_JPEG_EOF) fail(self, "is a JPEG that was cut short");
      if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)
        fail(self, "is a JPEG with damaged data");
    };
    client_data = this;
    jpeg_create_decompress(this);
  }
  JpegReader(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(this); }

  [[noreturn]] static void fail(j_common_ptr self, const char* cause) {
    auto& reader = *static_cast<JpegReader*>(self->client_data);
    reader.fault = cause;
    std::longjmp(reader.way_out, 1);
  }

  void read(std::string_view file, int least_side, Page& page) {
    if (setjmp(way_out) != 0) throw PictureFault(fault);
    jpeg_mem_src(this, bytes_in(file), file.size());
    jpeg_save_markers(this, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(this, TRUE);
    require_few_pixels(1.0 * image_width * image_height);
    for (auto* marker = marker_list; marker && page.orientation == 1; marker = marker->next)
      page.orientation = orientation_in({reinterpret_cast<const char*>(marker->data), marker->data_length});
    while (least_side > 0 && scale_denom < 8 &&
           std::min(image_width, image_height) >= 2 * scale_denom * least_side)
      scale_denom *= 2;
    jpeg_start_decompress(this);
    page.pixels.create(static_cast<int>(output_height), static_cast<int>(output_width),
                       CV_8UC(output_components));
    while (output_scanline < output_height) {
      JSAMPROW row = page.pixels.ptr(static_cast<int>(output_scanline));
      jpeg_read_scanlines(this, &row, 1);
    }
    jpeg_finish_decompress(this);
  }

  jpeg_error_mgr errors{};
  std::jmp_buf way_out{};
  const char* fault = nullptr;
};

struct PngReader {
  explicit PngReader(std::string_view file) : rest(file) {}
  PngReader(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  static void fail(png_structp png, png_const_charp cause) {
    static_cast<PngReader*>(png_get_error_ptr(png))->fault = cause;
    png_longjmp(png, 1);
  }

  static void take(png_structp png, png_bytep bytes, std::size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest;
    if (rest.copy(reinterpret_cast<char*>(bytes), count) < count) png_error(png, "it was cut short");
    rest.remove_prefix(count);
  }

  /// An animation's first chunk starts with its number of frames.
  static int see_other_chunk(png_structp, png_unknown_chunkp chunk) {
    const bool animates = std::ranges::equal(std::span(chunk->name, 4), "acTL"sv) && chunk->size >= 4 &&
                          png_get_uint_32(chunk->data) > 1;
    return animates ? -1 : 1;
  }

  /// Returns its orientation.
  int read(cv::Mat& pixels, bool as_stored) {
    if (setjmp(png_jmpbuf(png)) != 0)
      throw PictureFault(fault.starts_with("acTL") ? kAnimation : "is a damaged PNG: " + fault);
    png_set_read_fn(png, this, take);
    png_set_read_user_chunk_fn(png, nullptr, see_other_chunk);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    const int width = static_cast<int>(png_get_image_width(png, info)),
              height = static_cast<int>(png_get_image_height(png, info));
    require_few_pixels(1.0 * width * height);
    as_stored ? png_set_packing(png) : png_set_expand(png);
    png_set_swap(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    pixels.create(
        height, width,
        CV_MAKETYPE(png_get_bit_depth(png, info) == 16 ? CV_16U : CV_8U, png_get_channels(png, info)));
    for (Index row = 0; row < Index{passes} * height; ++row)
      png_read_row(png, pixels.ptr(static_cast<int>(row % height)), nullptr);
    png_read_end(png, info);
    png_uint_32 length = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png, info, &length, &exif);
    return orientation_in({reinterpret_cast<const char*>(exif), length});
  }

  std::string_view rest;
  std::string fault;
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
};

}  // namespace

Page read_jpeg(std::string_view file, int least_side) {
  Page page;
  JpegReader().read(file, least_side, page);
  if (page.pixels.channels() != 4) return page;
  const Page inks = page_of(page.pixels, 255, 1);  // Adobe's CMYK, in which 255 is no ink.
  cv::Mat black;
  cv::merge(std::vector(3, inks.alpha), black);
  page.pixels = inks.pixels.mul(black, 1.0 / 255);
  return page;
}

Page read_png(std::string_view file, bool as_stored) {
  cv::Mat pixels;
  const int orientation = PngReader(file).read(pixels, as_stored);
  return page_of(pixels, pixels.depth() == CV_16U ? 65535 : 255, orientation);
}

Page read_webp(std::string_view file) {
  const WebPData data{bytes_in(file), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data), WebPDemuxDelete);
  WebPBitstreamFeatures features{};
  if (!chunks || WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK)
    throw PictureFault(kUnreadable);
  if (features.has_animation != 0) throw PictureFault(kAnimation);
  cv::Mat pixels(features.height, features.width, features.has_alpha != 0 ? CV_8UC4 : CV_8UC3);
  const auto decode = features.has_alpha != 0 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (!decode(data.bytes, data.size, pixels.data, pixels.total() * pixels.elemSize(),
              static_cast<int>(pixels.step)))
    throw PictureFault(kUnreadable);
  WebPChunkIterator exif{};
  WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif);
  return page_of(pixels, 255,
                 orientation_in({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size}));
}

}  // namespace pragmanet
