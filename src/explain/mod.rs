//! From red states to their causes, and to the barriers that would remove them.
