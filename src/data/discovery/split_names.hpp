// Which split a file or folder is named after.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <array>
#include "core/files.hpp"

namespace pragmanet {

enum class SplitName : std::uint8_t { train, validation, test };

/// The usual headings of a column of answers.
inline constexpr std::array kAnswerNames{"label", "class", "target", "y"};

/// A value for each split.
template <class T>
struct BySplit {
  T train{}, validation{}, test{};

  T& operator[](SplitName name) {
    return name == SplitName::train ? train : name == SplitName::test ? test : validation;
  }
};

/// The words of a name, in lower case.
std::vector<std::string> words_in(const std::string& name);
bool has_word(const std::vector<std::string>& words, std::initializer_list<const char*> wanted);

/// All that the words speak of.
std::vector<SplitName> splits_in(const std::vector<std::string>& words);

/// For a set with no test samples that can be scored. `reason` says why it has none.
void announce_hold_out(const std::string& reason, const Path& source);

}  // namespace pragmanet
