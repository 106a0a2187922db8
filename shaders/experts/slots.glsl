// The slots of an ops::ExpertMatmul, numbered through all its rows. The includer's arguments have `ids`, `experts`,
// `used` and `has_ids`; without ids, that address still points at a word.
#include "experts/absent.glsl"

// `experts` for any id that names none.
uint expert_of(uint slot) {
    const uint id = Words(args.ids).at[args.has_ids != 0 ? slot : 0];
    return args.has_ids != 0 ? min(id, args.experts) : slot % args.used / max(args.used / args.experts, 1);
}
