//! Records a Linux program.
