//! Runs other programs: isolation, and control of their process trees.
