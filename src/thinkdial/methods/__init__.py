"""Methods: short programs that decide how one reply thinks."""
