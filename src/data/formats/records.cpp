#include "data/formats/records.hpp"

#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>

#include "core/limits.hpp"
#include "core/text.hpp"

namespace pragmanet {

void Records::begin_file(const InputFile& file) {
  files_.push_back(file.path());
  compressed_.push_back(file.is_compressed());
}

void Records::add(Index position) {
  if ((count() + 1) % (1 << 20) == 0) require_room_to_index(count() + 1, files_.back());
  places_.push_back({static_cast<std::int32_t>(files_.size() - 1), position});
}

void Records::label(std::string text) {
  if (const auto number = parse_number<double>(text);
      number && *number == std::floor(*number) && std::abs(*number) < 1e15) {
    text = std::to_string(static_cast<Index>(*number));
  }
  labels_.push_back(label_numbers_.try_emplace(std::move(text), label_numbers_.size()).first->second);
  if (std::ssize(label_numbers_) > limits::kLabels)
    throw Error("{} has more classes than the limit of {}", files_.back(), limits::kLabels);
}

std::vector<std::string> Records::label_names() const {
  std::vector<std::string> names(label_numbers_.size());
  for (const auto& [name, number] : label_numbers_) names[number] = name;
  return names;
}

Samples Records::samples(const Shape& shape, Element element, Index target_size, Decode decode) const {
  if (places_.empty()) throw Error("{} holds no samples", files_.front());
  Samples samples{shape,   element,
                  count(), target_size,
                  labels_, files_.size() == 1 ? Path(files_.front()) : Path(files_.front()).parent_path()};
  for (Index i = 1; i < count(); ++i)
    samples.sequential |= places_[i].file == places_[i - 1].file && compressed_[places_[i].file];

  const auto index =
      std::make_shared<const std::pair<std::vector<std::string>, std::vector<Place>>>(files_, places_);
  samples.open = [index, decode = std::move(decode)] {
    return [index, decode, file = std::make_shared<std::optional<InputFile>>()](
               Index number, std::uint8_t* values, float* targets) {
      const Place place = index->second[number];
      if (!*file || (*file)->path().native() != index->first[place.file])
        file->emplace(index->first[place.file]);
      (*file)->seek(place.position);
      decode(**file, number, values, targets);
    };
  };
  return samples;
}

void store_value(double value, Element element, Index i, std::uint8_t* values) {
  const auto store = [&](auto typed) { std::memcpy(values + i * sizeof typed, &typed, sizeof typed); };
  if (element == Element::uint8) return store(static_cast<std::uint8_t>(value));
  element == Element::int16 ? store(static_cast<std::int16_t>(value)) : store(static_cast<float>(value));
}

void require_fit_value(double value, Index vocabulary, const std::function<std::string()>& place) {
  if (vocabulary > 0 && !(value >= 0 && value < vocabulary && value == std::floor(value))) {
    throw Error("{} has the token {}, but the model's vocabulary runs from 0 to {}", place(), value,
                vocabulary - 1);
  }
  if (!(std::abs(value) <= std::numeric_limits<float>::max()))
    throw Error("{} has the value {}, which is no finite float", place(), value);
}

}  // namespace pragmanet
