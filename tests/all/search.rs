//! The search over classes and the causes of red, with judges that run in this process.

mod answers;
mod causes;
mod dice;
mod engine;
mod frontier;

pub use dice::Dice;
