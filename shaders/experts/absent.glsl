// What experts/teams writes where it has nothing to list.

const uint NO_SLOT = 0xffffffffu;    // fills a team up
const uint NO_EXPERT = 0xffffffffu;  // of a team without slots
