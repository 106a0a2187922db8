// Which lane holds which element of a matrix. engine/gpu/fragments.h defines the terms and finds the constants.

layout(constant_id = 5) const uint RUN = 4;
layout(constant_id = 6) const uint A_UNITS = 2;
layout(constant_id = 7) const uint A_LINE_LANES = 4;
layout(constant_id = 8) const uint A_LINE_STEP = 8;
layout(constant_id = 9) const uint A_SLOT_LANES = 1;
layout(constant_id = 10) const uint A_SLOT_STEP = 4;
layout(constant_id = 11) const uint B_UNITS = 2;
layout(constant_id = 12) const uint B_LINE_LANES = 4;
layout(constant_id = 13) const uint B_LINE_STEP = 8;
layout(constant_id = 14) const uint B_SLOT_LANES = 1;
layout(constant_id = 15) const uint B_SLOT_STEP = 4;

// The line and the slot of a unit are the sums of a part from its lane and a part from its number.
uvec2 lane_place(uint line_lanes, uint line_step, uint slot_lanes, uint slot_step) {
    return gl_SubgroupInvocationID / uvec2(line_lanes, slot_lanes) % uvec2(line_step, slot_step);
}
uvec2 unit_place(uint unit, uint lines, uint line_step, uint slot_step) {
    return uvec2(unit % (lines / line_step) * line_step, unit / (lines / line_step) * slot_step);
}
