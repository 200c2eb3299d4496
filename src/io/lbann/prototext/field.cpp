#include "io/lbann/prototext/field.hpp"

#include <algorithm>
#include <iterator>
#include <sstream>

namespace pragmanet::lbann {

bool Field::has(const std::string& key) const { return std::ranges::count(fields, key, &Field::name) > 0; }

Field Field::operator[](const std::string& key) const {
  const auto found = std::ranges::find(fields, key, &Field::name);
  return found == fields.end() ? Field{file, line, key} : *found;
}

std::vector<Field> Field::all(const std::string& key) const {
  std::vector<Field> found;
  std::ranges::copy_if(fields, std::back_inserter(found),
                       [&](const Field& field) { return field.name == key; });
  return found;
}

Field Field::choice(const std::string& kind, const std::set<std::string>& others) const {
  const Field* chosen = nullptr;
  for (const Field& field : fields) {
    if (others.contains(field.name)) continue;
    if (chosen)
      throw field.error("'{}' takes one {}, but has both '{}' and '{}'", name, kind, chosen->name,
                        field.name);
    chosen = &field;
  }
  if (!chosen) throw error("'{}' names no {}", name, kind);
  return *chosen;
}

std::vector<std::string> Field::words() const {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

Error Field::unsupported(const std::vector<std::string>& supported) const {
  return error("the {} '{}' is not supported; the choices are: {}", name, text, listed(supported));
}

}  // namespace pragmanet::lbann
