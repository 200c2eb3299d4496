#include "data/discovery/split_names.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/text.hpp"

namespace pragmanet {

std::vector<std::string> words_in(const std::string& name) {
  std::string plain = lower_case(name);
  std::ranges::replace_if(plain, [](unsigned char letter) { return !std::isalpha(letter); }, ' ');
  return split(plain, ' ');
}

bool has_word(const std::vector<std::string>& words, std::initializer_list<const char*> wanted) {
  return std::ranges::find_first_of(words, wanted) != words.end();
}

std::vector<SplitName> splits_in(const std::vector<std::string>& words) {
  std::vector<SplitName> names;
  if (has_word(words, {"train", "training", "trainlabels"})) names.push_back(SplitName::train);
  if (has_word(words, {"val", "valid", "validation", "dev"})) names.push_back(SplitName::validation);
  if (has_word(words, {"test", "testing", "testlabels"})) names.push_back(SplitName::test);
  return names;
}

void announce_hold_out(const std::string& reason, const Path& source) {
  notice(fmt::format("{}, so a tenth of {} is held out, chosen by --seed", reason, source.string()));
}

}  // namespace pragmanet
