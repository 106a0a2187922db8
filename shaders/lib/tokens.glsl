// A token from a list in which negative entries stand for the latest token of a slot (ops::latest_of).
uint resolve_token(uint entry, Address latest) {
    const int drawn = int(Words(latest).at[max(~int(entry), 0)]);
    return int(entry) >= 0 ? entry : max(drawn, 0);
}
