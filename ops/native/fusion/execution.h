// Runs a stage's code on each of its tiles, on the call's threads.
#pragma once

#include "core/operator.h"
#include "fusion/code.h"

namespace ascend::fusion {

void execute(const Stage& stage, const Code& code, const std::vector<char*>& memories, Call& call);

}  // namespace ascend::fusion
