#include "cli/masks.hpp"

#include <nlohmann/json.hpp>

#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "report/setting.hpp"

namespace pragmanet::cli {

MaskWriter::MaskWriter(const Options& options, Predictor& predictor)
    : options_(options), predictor_(predictor), scores_(predictor.trained().model.graph.output()) {
  if (!options.output.out) throw UsageError("this model makes masks; name a folder for them with --out");
  if (scores_.channels > 256)
    throw Error("a mask holds up to 256 classes, and this model has {}", scores_.channels);
  std::filesystem::create_directories(options.output.out.value());
}

Path MaskWriter::claim(const Path& source, const char* extension) {
  Path mask = options_.output.out.value() / source.filename().replace_extension(extension);
  if (!claimed_.insert(mask).second)
    throw Error("{} and an earlier input would both give {}; predict their folders one at a time",
                source.string(), mask.string());
  if (!std::filesystem::exists(mask)) return mask;
  if (std::filesystem::equivalent(mask, source))
    throw Error("the mask of {} would replace it; give --out another folder", source.string());
  if (!options_.output.overwrite) throw Error("{} exists; replace it with --overwrite", mask.string());
  return mask;
}

std::vector<std::uint8_t> MaskWriter::classes_of(const Evaluation& result, Index sample) const {
  std::vector<std::uint8_t> classes(scores_.pixels());
  for (Index p = 0; p < scores_.pixels(); ++p) {
    const float* chances = &result.outputs[sample * scores_.size() + p * scores_.channels];
    classes[p] = static_cast<std::uint8_t>(std::max_element(chances, chances + scores_.channels) - chances);
  }
  return classes;
}

void MaskWriter::announce(const Path& source, const Path& mask) const {
  fmt::print("{}", options_.json
                       ? json_line({{"path", source.native()}, {"mask", mask.native()}})
                       : fmt::format("{}\t{}\n", tsv_cell(source.string()), tsv_cell(mask.string())));
}

void MaskWriter::write(const std::vector<LabelledFile>& files) {
  if (scores_.depth > 1)
    throw Error("this model makes volumes, which no picture holds; give it an .npy array");
  std::map<Path, Path> masks;
  for (const LabelledFile& file : files) masks[file.path] = claim(file.path, ".png");
  cluster::wait_for_all();
  const PictureForm form =
      picture_form(data_request(options_, predictor_.trained().model), files.front().path);
  const Index few = std::max<Index>((Index{256} << 20) / scores_.size(), 1);
  for (Index first = 0; first < std::ssize(files); first += few) {
    std::vector some(files.begin() + first, files.begin() + std::min(first + few, std::ssize(files)));
    const Evaluation result = predictor_.predict(some, options_);
    for (Index n = 0; n < result.samples && cluster::place().is_root(); ++n) {
      write_mask(scores_, classes_of(result, n), some[n].path, form, masks[some[n].path]);
      announce(some[n].path, masks[some[n].path]);
    }
  }
}

void MaskWriter::write(Samples samples, const Path& source) {
  const Path mask = claim(source, ".npy");
  const Evaluation result = predictor_.predict(std::move(samples));
  const std::array sides{scores_.depth, scores_.height, scores_.width};
  const std::string header = fmt::format(
      "{:<117}\n",
      fmt::format("{{'descr': '|u1', 'fortran_order': False, 'shape': ({}, {})}}", result.samples,
                  fmt::join(std::span(sides).last(predictor_.trained().model.graph.dimensions()), ", ")));
  std::string file = std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header;
  for (Index n = 0; n < result.samples; ++n)
    std::ranges::copy(classes_of(result, n), std::back_inserter(file));
  if (cluster::place().is_root()) replace_file(mask, file);
  announce(source, mask);
}

}  // namespace pragmanet::cli
