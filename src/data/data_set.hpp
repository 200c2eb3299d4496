// Finding a data set, and loading it for a model. docs/data.md describes the formats.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/input_form.hpp"
#include "data/discovery/named_files.hpp"
#include "data/ranks.hpp"
#include "data/samples.hpp"
#include "device/host/host.hpp"

namespace pragmanet {

struct DataSet {
  std::string name;  ///< What and where it is: "pictures in MNIST".
  std::vector<std::string> class_names;
  Samples train, test;
  Samples validation;  ///< Empty unless the set has one of its own, or a share was asked for.
  Scale scale;         ///< Of the first split that was loaded.
  Headings headings;
};

struct DataRequest {
  /// Of a split: every sample, none, or a subset of so many in which every class has its share.
  static constexpr Index kAll = -1;

  std::optional<Path> root;  ///< By default MNIST, and failing that Debian's Fashion-MNIST.
  Index train = kAll;
  Index test = kAll;
  double validation = 0;   ///< The share of the training samples to hold out, if the set has no such split.
  std::uint64_t seed = 1;  ///< Chooses what is held out.
  bool stream = false;     ///< Even if it would fit in memory.

  double memory = available_host_memory();  ///< That this process may count on.
  Ranks ranks;

  // What the model takes.
  Shape shape;
  Shape picture;  ///< What pictures are resized to.
  Resizing resizing;
  Scale scale;
  std::optional<bool> channels_last;  ///< In arrays that fit either way.
  bool any_size = false;              ///< It will be fitted to samples of any size, as flat lists.
  Index vocabulary = 0;               ///< If it takes tokens.
  Task task = Task::classification;
  std::vector<std::string> class_names;  ///< A trained model's. If empty, the training samples decide.
  Headings headings;                     ///< Likewise.
  Index outputs = 0;  ///< If not 0, the classes that it has room for; or the size of a target.
  Shape mask;         ///< In segmentation,
  Index ignored = 0;  ///< and likewise the label that counts for nothing.

  // How the files are to be read.
  std::string input_field, label_field;
  Element raw = Element::uint8;
  bool transpose = false;
  Index label_offset = 0;
  bool numbers_are_positions = false;  ///< Among named classes, even in a format that could hold names.
  bool skip_bad_images = false;
  std::optional<TableLayout> table;  ///< By default a table's own rows tell.

  std::optional<NamedFiles> files;  ///< In place of `root`, `train` and `test`.

  bool wants_validation() const { return train != 0 && test != 0; }
};

/// The format is recognised from the content. The root "synthetic" is noise.
DataSet load_data(const DataRequest& request);

/// Makes samples that a format has found ready for a model, as `load_data` does with each split.
void prepare_for_prediction(Samples& samples, const DataRequest& request);

/// "input: values / 255", with the columns if it is a table.
std::string input_line(const DataSet& data);

/// Gives the classes this order, if they are the same ones.
void adopt_class_order(DataSet& data, const std::vector<std::string>& names);

/// Whether so many bytes of samples are kept in memory rather than streamed.
bool stays_in_memory(double bytes, const DataRequest& request);

/// The shape that the model will see samples of this shape in. Throws, with both, if they don't fit.
Shape fit_shape(const Shape& found, const DataRequest& request, const std::string& place);

/// For a source of pixels, which an embedding would take for rows of its table.
void require_no_tokens(Index vocabulary, const std::string& place);

/// Streamed; each value follows from the seed, `stream` and its place.
Samples synthetic_samples(const DataRequest& request, Index count, Index stream);

/// Unless the request names the sizes: 1,024 training samples, or fewer large ones, and a quarter as many for
/// testing.
DataSet synthetic_data(const DataRequest& request);

}  // namespace pragmanet
