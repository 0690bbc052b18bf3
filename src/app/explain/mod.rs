//! Explanations and comparisons, as a front end shows them.
