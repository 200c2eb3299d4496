// The largest inputs that are accepted. docs/limits.md states them, and tests/cli/data/test_limits.py passes
// each.
#pragma once

#include <limits>

#include "core/index.hpp"

namespace pragmanet::limits {

// Models.
inline constexpr Index kExtent = 1 << 20;      ///< Along one axis; and so classes, and a table's columns.
inline constexpr Index kSample = 1 << 30;      ///< Elements of one sample's tensor.
inline constexpr Index kVocabulary = 1 << 24;  ///< A float holds each token exactly.
inline constexpr Index kLayerWeights = Index{1} << 40;
inline constexpr Index kRescaledChannels = 1 << 22;  ///< In all layers. Each keeps two constants.
inline constexpr Index kLayers = 5000;
inline constexpr Index kLayerInputs = 64;
inline constexpr Index kBlockDepth = 16;

// The files that describe them.
inline constexpr Index kModelFile = 1 << 20;
inline constexpr Index kYamlValues = 1 << 19;  ///< With every alias written out.
inline constexpr Index kYamlKeys = 1000;       ///< In one mapping, where yaml-cpp searches in a line.
inline constexpr Index kNesting = 64;          ///< Of YAML and JSON.
inline constexpr Index kAxes = 32;
inline constexpr Index kSafetensorsHeader = 100'000'000;             ///< The format's own.
inline constexpr Index kOnnxFile = std::numeric_limits<int>::max();  ///< Protobuf's own.
inline constexpr Index kOnnxNodes = 100'000;
inline constexpr Index kOnnxComputed = 1 << 22;  ///< Elements of a constant that a node makes up.
/// The nodes may together read and make so many times the elements that the file stores, and some more.
inline constexpr Index kOnnxReuse = 16, kOnnxSpareElements = 1 << 24;
inline constexpr Index kBaselineFile = 64 << 20;

// Data.
inline constexpr Index kSamples = std::numeric_limits<std::int32_t>::max();
inline constexpr Index kLabels = 1 << 19;  ///< That differ, where only reading every sample can tell.
inline constexpr Index kNpyHeader = 1 << 16;
inline constexpr Index kRecord = 1 << 30;
inline constexpr Index kLine = 32 << 20;
inline constexpr Index kLinesInARow = 100;  ///< Or one stray quote would swallow a table.
/// Text may unpack to so many times its gzip data, and some more.
inline constexpr Index kTextExpansion = 500, kSpareText = 1 << 19;
inline constexpr Index kPictureFile = 1 << 30;
inline constexpr Index kPixels = 1 << 28;

}  // namespace pragmanet::limits
