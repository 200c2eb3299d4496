#include "device/nvidia/regions.hpp"

bool pragmanet::nvidia::catch_regions(Catcher) { return false; }
