// What a set's values are divided by. The values decide that, whichever format or type holds them.
#pragma once

#include "core/input_form.hpp"
#include "data/samples.hpp"

namespace pragmanet {

/// The first of 255, 1023, 4095 and so on that suits levels of brightness up to this one.
double white_for(double level);

/// Sets the samples' scale from a model's, and returns it. If that is open, they decide. Where they are
/// plainly in another unit than the model was trained on, they keep their own, with a notice; where that is
/// in doubt, it throws.
Scale apply_scale(const Scale& model, const Shape& input, Samples& samples);

}  // namespace pragmanet
