// The experts' weights are one stacked matrix, of which a launch has one shard. The includer's arguments have
// `experts`, `outputs`, `first_row` and `weight_rows`.

uint stacked_row_of(uint expert, uint column) { return min(expert, args.experts - 1) * args.outputs + column; }

// Whether an output exists, and its weights are among those of this launch.
bool is_ours(uint expert, uint column) {
    return column < args.outputs && stacked_row_of(expert, column) - args.first_row < args.weight_rows;
}
