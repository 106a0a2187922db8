// A token from a list in which negative entries stand for the latest token of a slot (ops::latest_of).
uint resolve_token(uint entry, Address latest) {
    return int(entry) >= 0 ? entry : uint(max(int(Words(latest).at[~entry]), 0));
}
