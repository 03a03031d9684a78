// Finds the loops of a stage, and the size of its tiles.
#pragma once

#include "fusion/stages.h"

namespace ascend::fusion {

// Where the stage needs a loop that some of its values do not depend on, it adds those to `hoisted` instead.
void choose_loops(const Region& region, Stage& stage, std::vector<Id>& hoisted);

}  // namespace ascend::fusion
